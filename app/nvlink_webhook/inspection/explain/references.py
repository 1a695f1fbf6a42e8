"""Finds the objects that another's Pod templates draw on, such as a TrainJob's runtime."""

from collections.abc import Iterator, Set

from nvlink_webhook.inspection.explain.inputs import Inputs
from nvlink_webhook.kube import volumes
from nvlink_webhook.kube._api import Api, Json, ignoring
from nvlink_webhook.kube.resources import Resource
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._text import printable, quoted
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Manifest, section
from nvlink_webhook.model.scheduling import VolumeClaim
from nvlink_webhook.offline import manifests
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Reference, ReferenceSource

_VOLUME_CLAIM = ReferenceSource("v1", "PersistentVolumeClaim")


async def resolve(
    manifest: Manifest, inputs: Inputs, api: Api | None
) -> tuple[dict[Reference, Manifest], list[Finding]]:
    """What the object refers to, and a finding for each that is missing. The input replaces the cluster's."""
    found, findings = {}, []
    for reference in registry.references_in(manifest):
        for source in reference.sources:
            namespace = inputs.namespace_of(manifest) if source.namespace == "" else source.namespace
            other = next(_in_input(inputs, source, namespace, reference.name), None)
            if other is None and api and reference.name:
                with ignoring(403):
                    resource = Resource(source.api_version, f"{source.kind.lower()}s")
                    other = await api.get(resource, Json, namespace, reference.name)
            if other is not None:
                found[reference] = other
                break
        else:
            findings.append(_missing(manifest, reference, asked_the_cluster=api is not None))
    return found, findings


async def shared_volumes(claims: Set[str], namespace: str, inputs: Inputs, api: Api | None) -> set[str]:
    """Those of these volume claims that many nodes can mount. The input replaces the cluster's."""
    given = {name: each for name in claims if (each := next(_in_input(inputs, _VOLUME_CLAIM, namespace, name), None))}
    found = {name for name, each in given.items() if manifests.view(each, VolumeClaim).is_for_many_nodes}
    if api:
        with ignoring(403):
            found |= await volumes.for_many_nodes(api, namespace, claims - given.keys())
    return found


def _in_input(inputs: Inputs, source: ReferenceSource, namespace: str | None, name: str) -> Iterator[Manifest]:
    """The input's objects of this kind and name. The last comes first, as it would be applied last."""
    for each in reversed(inputs.objects):
        is_named = each.get("kind") == source.kind and section(each, "metadata").get("name") == name
        if is_named and namespace in (None, inputs.namespace_of(each)):
            yield each


def _missing(manifest: Manifest, reference: Reference, *, asked_the_cluster: bool) -> Finding:
    where = "neither in the input nor readable in the cluster" if asked_the_cluster else "not in the input"
    message = (
        f"its {printable(reference.sources[0].kind)} {quoted(reference.name)} is {where}, "
        "so any Pods, GPUs, claims and annotations from there are left out"
    )
    remedy = "add it to the input" if asked_the_cluster else "add it to the input, or give --kubeconfig"
    subject = manifests.describe(manifest)
    return Finding("warning" if reference.essential else "info", Code.UNRESOLVED_REFERENCE, subject, message, remedy)
