"""A double of an image registry, which keeps a real pull waiting for as long as a test wants."""

import contextlib
import hashlib
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from hack.nodes.files import IMAGES
from tests.harness.nodes.network import REGISTRY

SLOW_IMAGE = "registry.example/slow:1"
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


class SlowRegistry(ThreadingTCPServer):
    """Serves the image that only pauses, under any name, but answers nobody until `opened` is set."""

    allow_reuse_address = daemon_threads = True

    def __init__(self):
        super().__init__(REGISTRY, _Handler)
        self.manifest, self.blobs = _read_image()
        self.opened = threading.Event()
        self.callers = set()
        """The addresses of the nodes that have begun to pull."""


@contextlib.contextmanager
def slow_registry():
    with SlowRegistry() as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            registry.opened.set()
            registry.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        self.wfile.write(self._send_headers())

    def _send_headers(self):
        """Returns the body that they announce."""
        self.server.callers.add(self.client_address[0])
        self.server.opened.wait()
        *_, kind, name = self.path.partition("?")[0].split("/")
        body = self.server.manifest if kind == "manifests" else self.server.blobs[name]
        self.send_response(200)
        self.send_header("Content-Type", MANIFEST_TYPE if kind == "manifests" else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", _digest(body))
        self.end_headers()
        return body


def _read_image():
    """The manifest, and each blob by its digest."""
    with tarfile.open(IMAGES / "pause.tar") as archive:
        (index,) = json.load(archive.extractfile("manifest.json"))
        config, *layers = (archive.extractfile(name).read() for name in [index["Config"], *index["Layers"]])
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": _descriptor("config.v1+json", config),
        "layers": [_descriptor("layer.v1.tar", layer) for layer in layers],
    }
    return json.dumps(manifest).encode(), {_digest(blob): blob for blob in [config, *layers]}


def _descriptor(kind, blob):
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": _digest(blob), "size": len(blob)}


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"
