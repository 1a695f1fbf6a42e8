"""The chart, installed with `helm --wait`, so that both processes run as Pods of our image."""

import contextlib
import json

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import objects
from tests.harness.chart import CHART, NAME
from tests.harness.client import Refused
from tests.harness.nodes.cluster import STEADY
from tests.harness.waiting import until

SETTLE = 10
DEFAULTS = {
    "webhook": {"nodeSelector": STEADY},
    "reconciler": {"nodeSelector": STEADY, "deleteGrace": 1, "gangSettle": SETTLE},
}
ADDITIONS = {"placement": "clique", "webhook": {"domainScope": "gang", "subNodePods": "share"}}
"""Placement and sharing. The modules that need either use these values, so that no upgrade comes between them."""


class Release:
    def __init__(self, cluster):
        self.cluster, self.kube = cluster, cluster.kube
        self.home = cluster.namespace(NAME, {})
        self._probe = cluster.namespace("probe")
        self._values = None

    def ensure(self, values):
        """Install or upgrade to these values, unless they are in force, and wait until only the new Pods are left."""
        if values == self._values:
            return
        self._values = None
        on_the_host = values.get("webhook", {}).get("hostNetwork")
        self.home.label({"pod-security.kubernetes.io/enforce": "privileged" if on_the_host else "restricted"})
        defaults = self.cluster.plane.dir / "defaults.json"
        defaults.write_text(json.dumps(DEFAULTS))
        verb = "upgrade" if self.kube.get("services", NAME, NAME) else "install"
        arguments = [verb, NAME, CHART, "-n", NAME, "-f", defaults, "-f", "-", "--wait", "--timeout=110s"]
        self.cluster.run("helm", *arguments, stdin=json.dumps(values))
        until(lambda: len(self.home.pods()) == 4, "the old Pods to end")
        until(self._admits, "the webhook to answer the API server")
        self._values = values

    def uninstall(self):
        self._values = None
        self.cluster.run("helm", "uninstall", NAME, "-n", NAME, "--wait", "--timeout=110s")
        until(lambda: not self.home.pods(), "our Pods to end")

    def pods(self, component):
        return self.kube.list("pods", NAME, labelSelector=f"app.kubernetes.io/component={component}")

    def metric(self, name, **labels):
        """The sum of the reconcilers' samples that have these labels."""
        pages = (self._read(pod, ":8080/proxy/metrics") for pod in self.pods("reconciler"))
        families = (family for page in pages for family in text_string_to_metric_families(page))
        samples = [each for family in families for each in family.samples if each.name == name]
        assert samples, f"no reconciler has the metric {name}"
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def check(self):
        """Fail if a container of ours has restarted, crashed in a task, or lacked a right."""
        for pod in self.home.pods():
            log = self._read(pod, "/log")
            assert "Traceback" not in log
            assert "cannot list resource" not in log, "the chart's RBAC falls short"
            assert [each["restartCount"] for each in pod["status"]["containerStatuses"]] == [0]

    def _read(self, pod, subresource):
        response = self.kube.http.get(self.kube.path("pods", NAME, pod["metadata"]["name"] + subresource))
        assert response.is_success, response.text
        return response.text

    def _admits(self):
        with contextlib.suppress(Refused):
            return objects.templates_of(self._probe.create(objects.pod("probe"), dryRun="All"))
