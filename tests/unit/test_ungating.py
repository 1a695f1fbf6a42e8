import asyncio
import json

import pytest

from nvlink_webhook.kube._api import Api
from nvlink_webhook.placement import _ungating
from nvlink_webhook.placement._steering import CliqueAdvice
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.racks import GATE


class OnlyPods:
    """A transport to a cluster that has these Pods and nothing else."""

    def __init__(self, *pods):
        self.pods = [pod | {"metadata": pod["metadata"] | {"namespace": "team", "uid": "1"}} for pod in pods]

    async def request(self, _method, path, *_):
        return json.dumps({"metadata": {}, "items": self.pods if path.endswith("/pods") else []}).encode()


@pytest.mark.parametrize("containers", [7, [objects.container(gpus="many")]], ids=["shape", "quantity"])
def test_a_gated_pod_that_cannot_be_read_is_released_without_a_pin(containers):
    gated = objects.pod("gated", containers=containers, schedulingGates=[GATE])
    api = Api(OnlyPods(gated, objects.pod("ungated", containers=containers)))
    outcomes = asyncio.run(_ungating.ungate_all(api, (), lambda _: Policy(), CliqueAdvice, dry_run=True))
    assert [(each.pod, each.clique) for each in outcomes] == [("gated", None)]
