"""What `status`, `doctor`, the Events and the metrics say of one namespace."""

import time

from tests.harness.nodes.release import SETTLE
from tests.harness.waiting import until

GANGS, IDLE_GPUS = "nvlink_webhook_gangs", "nvlink_webhook_held_idle_gpus"
WITHOUT_IMEX = "nvlink_webhook_pods_without_imex"
OF_NVLINK = {"ImexMissing", "DomainNotReady", "DomainSplit", "NodeNotReady", "LacksChannel", "StaleClaim"}
"""The reasons of the Events that say that a Pod has no NVLink."""


class Reports:
    def __init__(self, release, namespace):
        self._release, self._cluster, self._namespace = release, release.cluster, namespace

    def status(self):
        """The report of `status`, with the health of each gang added. It takes --gang-settle from the install."""
        report = self._cluster.report("status", "-n", self._namespace.name)
        (namespace,) = report["namespaces"]
        return report | {"health": {gang["name"]: gang["health"] for gang in namespace["gangs"]}}

    def doctor(self, pod):
        return self._cluster.report("doctor", "--pod", f"{self._namespace.name}/{pod['metadata']['name']}")

    def gauge_reaches(self, name, value, **labels):
        """The gauges count the whole cluster, in which a test's namespace is the only one with channels."""
        until(lambda: self._release.metric(name, **labels) == value, f"{name}{labels or ''} to be {value}")

    def finding(self, code):
        """Wait until `status` has a finding with this code, and return it. Until then no gang may be whole."""

        def found():
            report = self.status()
            assert "Whole" not in report["health"].values(), report
            return next((each for each in report["findings"] if each["code"] == code), None)

        return until(found, f"status to find {code}")

    def healthy(self, *gangs):
        """Wait until `status` finds nothing and lists just these gangs, as whole, and the gauges agree."""
        expected = ([], dict.fromkeys(gangs, "Whole"))
        until(lambda: ((report := self.status())["codes"], report["health"]) == expected, f"status to be {expected}")
        self.gauge_reaches(WITHOUT_IMEX, 0)
        self.gauge_reaches(GANGS, len(gangs), state="Whole")

    def alarms(self):
        """The faults that `status` and the gauge show now, and the Events so far that blame NVLink."""
        faults = [each for each in self.status()["findings"] if each["severity"] != "info"]
        if count := self._release.metric(WITHOUT_IMEX):
            faults.append(f"{WITHOUT_IMEX} is {count}")
        events = self._cluster.kube.list("events", self._namespace.name)
        return faults + [each["message"] for each in events if each["reason"] in OF_NVLINK]

    def stays_quiet(self):
        """Fail at any alarm, for long enough that a fault which began just now would have raised one."""
        deadline = time.monotonic() + SETTLE + 2

        def is_over():
            is_last_look = time.monotonic() > deadline
            assert self.alarms() == []
            return is_last_look

        until(is_over, "the time to settle to pass")
