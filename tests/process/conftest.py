import ssl

import httpx
import pytest

from tests.harness import objects
from tests.harness.daemon import Daemon


class Local:
    """`serve` with no cluster."""

    def __init__(self, folder):
        self.folder, self.config, self.tls = folder, folder / "config", folder / "tls"
        self.config.mkdir()

    def serve(self, *options, **variables):
        return Daemon(
            self.folder, "serve", f"--config-dir={self.config}", f"--tls-dir={self.tls}", *options, **variables
        )

    def client(self, server, context=None):
        context = context or ssl.create_default_context(cafile=self.tls / "ca.crt")
        return httpx.Client(base_url=f"https://127.0.0.1:{server.port}", verify=context, trust_env=False, timeout=30)

    def reason(self, server, pod=None, context=None):
        with self.client(server, context) as client:
            response = client.post("/mutate", json=objects.review(pod or objects.pod()))
        return response.json()["response"]["auditAnnotations"]["reason"]


@pytest.fixture
def local(tmp_path):
    return Local(tmp_path)
