"""The view for salvage: what can be read of every Pod, however odd the rest of it is."""

from nvlink_webhook.model.objects import Metadata, View
from nvlink_webhook.model.pod import Gate, Pod, PodClaim, PodSpec, PodStatus


class _Identity(View, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None


class _Spec(View, frozen=True):
    node_name: str | None = None
    resource_claims: tuple[PodClaim, ...] | None = None
    scheduling_gates: tuple[Gate, ...] | None = None


class BarePod(View, frozen=True):
    """A Pod with only its identity, node, claims, gates and status."""

    metadata: _Identity
    spec: _Spec
    status: PodStatus | None = None

    def as_pod(self) -> Pod:
        """The small view, with only these fields filled in."""
        identity, spec = self.metadata, self.spec
        return Pod(
            Metadata(
                identity.name,
                namespace=identity.namespace,
                uid=identity.uid,
                creation_timestamp=identity.creation_timestamp,
            ),
            spec=PodSpec(
                resource_claims=spec.resource_claims, node_name=spec.node_name, scheduling_gates=spec.scheduling_gates
            ),
            status=self.status,
        )
