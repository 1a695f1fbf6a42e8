"""A tenant who keeps rewriting a large, valid workload config."""

import threading
import time

from tests.harness import objects


def large_config(version):
    """48 kB with thousands of flags, which takes about a tenth of a second to decode."""
    flags = "".join(f"  F{number:04}{version % 10}: on\n" for number in range(3700))
    return objects.config_map("nvcf-workload-config", {"config.yaml": f"# {version}\nfeatureFlags:\n{flags}"})


class Noise:
    """`after_each` runs after each rewrite, and `pause` is the seconds between two."""

    def __init__(self, namespace, after_each=lambda: None, pause=0.0, seconds=120):
        self.rewrites = 0
        self._namespace, self._after_each, self._pause = namespace, after_each, pause
        self._deadline = time.monotonic() + seconds
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._versions = [large_config(version) for version in range(10)]
        self._namespace.configure(self._versions[-1])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._deadline = 0
        self._thread.join()

    def _run(self):
        while time.monotonic() < self._deadline:
            self._namespace.kube.replace("configmaps", self._namespace.name, self._versions[self.rewrites % 10])
            self.rewrites += 1
            self._after_each()
            time.sleep(self._pause)
