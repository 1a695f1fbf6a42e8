"""The one change that placement makes to a Pod."""

from nvlink_webhook.kube.api import Api, Json, unless_replaced
from nvlink_webhook.kube.resources import PODS
from nvlink_webhook.model import names
from nvlink_webhook.placement.planner import Release

REFUSALS = (400, 403, 413, 422)
"""The statuses with which the API server would refuse the same patch again."""


async def release(api: Api, decided: Release) -> None:
    """Remove our gate and add the pin in one patch, so that the scheduler never sees the one without the other."""
    pod = decided.pod
    spec: Json = {"schedulingGates": [{"name": names.PLACEMENT_GATE, "$patch": "delete"}]}
    if decided.clique:
        spec["nodeSelector"] = {names.CLIQUE_LABEL: decided.clique}
    with unless_replaced():
        await api.patch(PODS, pod.namespace, pod.name, {"metadata": {"uid": pod.uid}, "spec": spec}, strategic=True)
