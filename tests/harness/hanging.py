"""A tenant's policy webhook that never answers."""

import base64
import contextlib
import ssl
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.harness.client import checked

_PATH = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@contextlib.contextmanager
def hanging_on_pod_updates(cluster, namespace):
    """Yields an Event that is set once a request hangs. At the end, those requests fail."""
    called, ended, tls = threading.Event(), threading.Event(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.plane.dir / "tls/tls.crt", cluster.plane.dir / "tls/tls.key")

    class Handler(BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), tls.wrap_socket(self.request, server_side=True):
                called.set()
                ended.wait(120)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        authority = base64.b64encode(cluster.plane.ca.read_bytes()).decode()
        webhook = {
            "name": "policy.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_address[1]}", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        checked(cluster.kube.http.post(_PATH, json={"metadata": {"name": "hanging"}, "webhooks": [webhook]}))
        try:
            yield called
        finally:
            checked(cluster.kube.http.delete(f"{_PATH}/hanging"))
            ended.set()
            server.shutdown()
