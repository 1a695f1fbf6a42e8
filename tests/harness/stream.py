"""A steady stream of Pod creations, to notice any admission that fails."""

import itertools
import threading
import time

import httpx

from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.waiting import until

NOWHERE = {"no-such": "node"}


class Stream:
    def __init__(self, namespace, seconds=300, between=lambda: None):
        self._between = between
        self.namespace = namespace
        self.admitted, self.failures = 0, []
        self._deadline = time.monotonic() + seconds
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        self.flows()
        return self

    def __exit__(self, *_):
        self._deadline = 0
        self._thread.join()

    def flows(self, pods=10):
        target = self.admitted + pods
        until(lambda: self.admitted >= target, f"{pods} more admissions")

    def _run(self):
        for number in itertools.count():
            if time.monotonic() > self._deadline:
                return
            try:
                pod = self.namespace.create(objects.pod(f"stream-{number}", nodeSelector=NOWHERE))
                if objects.templates_of(pod):
                    self.admitted += 1
                else:
                    self.failures.append(f"stream-{number} got no claim")
                self.namespace.kube.delete("pods", self.namespace.name, f"stream-{number}")
            except (Refused, httpx.HTTPError) as error:
                self.failures.append(error)
            self._between()
            time.sleep(0.05)
