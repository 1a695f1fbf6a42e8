"""Gangs that run while values-multi-rack.yaml is applied."""

import pytest
import yaml

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.diagnosing import SETTLED, status
from tests.harness.product import installed
from tests.harness.racks import Racks, indexed_job
from tests.harness.sharing import stateful_set
from tests.harness.tools import ROOT
from tests.harness.waiting import until

MULTI_RACK = yaml.safe_load((ROOT / "manifests/values-multi-rack.yaml").read_text())


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        running.racks = Racks(running, a=4, b=4)
        yield running


def domains_of(pods):
    return {template for pod in pods for template in objects.templates_of(pod)}


def test_the_gangs_at_risk_are_listed_before_anything_breaks_and_their_commands_mend_them(cluster, new_namespace):
    with installed(cluster) as product:
        warned, caught = new_namespace(), new_namespace()
        cluster.racks.leave_free(b=0)
        for team, workload in ((warned, indexed_job("train", 2)), (caught, stateful_set("db", 2, 4))):
            until(team.would_claim, "the API server to see the namespace")
            team.create(workload)
            team.all_running(2)
        cluster.racks.leave_free(b=4)
        warned.create(objects.pod("alone"))
        small = new_namespace()
        until(small.would_claim, "the API server to see the namespace")
        small.create(stateful_set("shards", 2, 2))
        small.all_running(2)
        before = {warned: warned.all_running(3), caught: caught.all_running(2)}
        assert "DomainWillSplit" not in cluster.report("doctor")["codes"]
        product.stop()
        product.upgrade(MULTI_RACK)
        product.start()

        at_risk = [each for each in cluster.report("doctor")["findings"] if each["code"] == "DomainWillSplit"]
        subjects = [f"Gang/{warned.name}/job/train", f"Gang/{caught.name}/sts/db", f"{small.name}/statefulset/shards"]
        assert [each["subject"] for each in at_risk] == subjects
        assert status(cluster, small, SETTLED)["codes"].count("DomainWillSplit") == 1
        report = status(cluster, warned, SETTLED)
        assert (report["rows"], report["findings"]) == ([("Whole", 2, 0)], at_risk[:1])
        cluster.shell(at_risk[0]["command"])
        pods = warned.all_running(3, instead_of=before[warned][1:])
        assert len(domains_of(pods[1:]) - {objects.TEMPLATE}) == 1
        report = status(cluster, warned, SETTLED)
        assert (report["rows"], report["codes"]) == ([("Whole", 2, 0)], [])

        caught.kube.delete("pods", caught.name, "db-1")
        pods = caught.all_running(2, instead_of=before[caught][1:])
        (split,) = [each for each in status(cluster, caught, SETTLED)["findings"] if each["code"] == "DomainSplit"]
        assert "--domain-scope" in split["remedy"]
        cluster.shell(split["command"])
        assert len(domains_of(caught.all_running(2, instead_of=pods))) == 1
        report = status(cluster, caught, SETTLED)
        assert (report["rows"], report["codes"]) == ([("Whole", 2, 0)], [])
