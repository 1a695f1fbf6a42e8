"""What `status`, `doctor` and the Events say of one namespace."""

from tests.harness.waiting import until

OF_NVLINK = {"ImexMissing", "DomainNotReady", "DomainSplit", "NodeNotReady", "LacksChannel", "StaleClaim"}
"""The reasons of the Events that say that a Pod has no NVLink."""


class Reports:
    def __init__(self, cluster, namespace):
        self._cluster, self._namespace = cluster, namespace

    def status(self):
        """The report of `status`, with the health of each gang added. It takes --gang-settle from the install."""
        report = self._cluster.report("status", "-n", self._namespace.name)
        (namespace,) = report["namespaces"]
        return report | {"health": {gang["name"]: gang["health"] for gang in namespace["gangs"]}}

    def doctor(self, pod):
        return self._cluster.report("doctor", "--pod", f"{self._namespace.name}/{pod['metadata']['name']}")

    def finding(self, code):
        """Wait until `status` has a finding with this code, and return it. Until then no gang may be whole."""

        def found():
            report = self.status()
            assert "Whole" not in report["health"].values(), report
            return next((each for each in report["findings"] if each["code"] == code), None)

        return until(found, f"status to find {code}")

    def healthy(self, *gangs):
        """Wait until `status` finds nothing, and lists just these gangs, as whole."""
        expected = ([], dict.fromkeys(gangs, "Whole"))
        until(lambda: ((report := self.status())["codes"], report["health"]) == expected, f"status to be {expected}")

    def alarms(self):
        """The faults that `status` finds now, and the Events so far that blame NVLink."""
        faults = [each for each in self.status()["findings"] if each["severity"] != "info"]
        events = self._cluster.kube.list("events", self._namespace.name)
        return faults + [each["message"] for each in events if each["reason"] in OF_NVLINK]
