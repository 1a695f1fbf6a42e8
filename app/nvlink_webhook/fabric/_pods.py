"""The one record that we keep of a Pod. It stays small, whatever a tenant has put in the Pod."""

import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from nvlink_webhook.fabric._matching import UNKNOWN, Constraints, is_short, own_constraints, short_node_terms
from nvlink_webhook.fabric._needs import HOST_PORT, Needs, requests_of
from nvlink_webhook.fabric._sharers import Sharing, sharing_of
from nvlink_webhook.fabric._tally import interned
from nvlink_webhook.fabric._unmodelled import FULLY_MODELLED, Unmodelled, unmodelled_in
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._bare_pod import BarePod
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._timing import seconds
from nvlink_webhook.model.claims import LONGEST_UID, others
from nvlink_webhook.model.objects import LONGEST_NAME, Metadata, Owner
from nvlink_webhook.model.pod import NodeSelectorTerm, Pod, PodClaim
from nvlink_webhook.policy._gangs import GangId, GangPlace, domain_annotations, gang_place
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.groups import held_domain
from nvlink_webhook.policy.settings import Policy

MOST_CLAIMS = 32
"""The most claims that we keep of one Pod. The API server accepts thousands."""
_MOST_RESOURCES = 32
_MOST_GATES = 16
_NO_NEEDS = Needs((), Constraints())


@dataclass(frozen=True, slots=True)
class PodRecord:
    """An unfinished Pod."""

    name: str
    uid: str = ""
    _: KW_ONLY
    namespace: str = ""
    created: str = ""
    terminating: bool = False
    ends_by: float = 0
    """While it is terminating, when its grace period is over."""
    owner: Owner | None = None
    """Its controller."""
    revision: str = ""
    """The hash of the template that it was made from."""

    # What it asks for. The Fabric adds what its other claims ask for to the first three.
    needs: Needs = _NO_NEEDS
    gpus: int = 0
    has_channel: bool = False
    other_claims: tuple[PodClaim, ...] = ()
    """Its claims that are not for our channel, and that `needs`, `gpus` and `has_channel` do not include yet."""
    place: GangPlace | None = None

    # Its channel
    template: str | None = None
    """The template of the domain whose channel it claims."""
    claim: str | None = None
    """The ResourceClaim for that channel."""
    sharing: Sharing | None = None
    asks_for: str = ""
    """Those of its annotations that choose its domain, as text."""

    # Every claim and template that it names, since any of them can join it to a domain
    templates: tuple[str, ...] = ()
    """The templates that it names, and that of its channel's domain."""
    claims: tuple[str, ...] = ()
    """The ResourceClaims that it names directly."""
    awaited: tuple[str, ...] = ()
    """The templates from which no claim has been made for it yet."""
    generated: tuple[tuple[str, str], ...] = ()
    """For each claim that Kubernetes has made for it, the names of the template and of the claim."""
    incomplete: bool = False
    """Whether it may have other claims than these, because it has too many or we cannot read it."""
    added_claim: PodClaim | None = None
    """The claim that the webhook added, while the Pod is unbound and has others beside it."""
    woken_for: str | None = None
    """The uid of the template for which we last annotated it; see `Wake`."""

    # Its way to a node
    node: str | None = None
    nominated: str | None = None
    """The node on which the scheduler keeps room for it, while it is unbound."""
    pin: str | None = None
    """The clique in its nodeSelector."""
    gated: bool = False
    """Whether it is behind our gate."""
    other_gates: tuple[str, ...] = ()
    unschedulable: bool = False
    """Whether the scheduler has tried, and found no node."""
    changed: float = 0
    """When it was created or bound, whichever is later, in seconds since 1970."""
    unmodelled: Unmodelled = FULLY_MODELLED
    node_terms: tuple[NodeSelectorTerm, ...] = ()
    """While it is behind our gate, its required node affinity, which a release may narrow."""

    # Its start on the node
    prepared: bool = False
    """Whether the kubelet has prepared its claims. It never does so a second time."""
    started: bool = False

    @property
    def has_claims(self) -> bool:
        return bool(self.templates or self.claims or self.incomplete)

    @property
    def gang(self) -> GangId | None:
        return self.place.gang if self.place else None

    @property
    def placed_with(self) -> GangId | None:
        return self.place.placed_with if self.place else None

    @property
    def placed_by_us_with(self) -> GangId | None:
        """`placed_with`, if it is for us to choose the Pod's clique."""
        return self.placed_with if self.gpus and self.place and self.place.ours_to_place else None

    @property
    def is_pooled(self) -> bool:
        """Whether it sits in a share that is not by ordinal, and that may therefore hold Pods of other gangs too."""
        return bool(self.sharing and not self.sharing.block)

    @property
    def named_host(self) -> str | None:
        """The host name in its nodeSelector."""
        return dict(self.needs.constraints.labels).get(names.HOSTNAME_LABEL)

    @property
    def addressee(self) -> Subject:
        """The object on which an Event about this Pod is posted: its controller, or else the Pod itself."""
        owner = self.owner
        return Subject(owner.api_version, owner.kind, owner.name, owner.uid) if owner else Subject.pod(self)


def record_of(pod: FullPod, policy: Policy, *, in_full: bool = False) -> PodRecord | None:
    """The record of a Pod, or None once it has finished.

    A Pod with no claim, no gang and no gate of ours only takes room. Unless `in_full` is set, as for a report, only
    that room is kept of it, and nothing while it has no node.
    """
    if pod.finished:
        return None
    pod = pod.without_withdrawn_claims()
    metadata, spec = pod.metadata, pod.spec
    node = sys.intern(spec.node_name) if spec.node_name else None
    nominated = None if node else pod.progress.nominated_node_name or None
    gpus = gpu_use(pod, {}, policy).count
    # Until its claims have been looked up, a Pod that has any is taken to fill a node.
    most_gpus = max(gpus, policy.gpus_per_node) if next(others(pod), None) or (held_domain(pod) and not gpus) else gpus
    # A Pod without GPUs matters to a gang only if its index ties the gang to its clique.
    is_tied = metadata.annotation(names.INDEX_ANNOTATION) and metadata.label(names.PARTITION_LABEL)
    place = gang_place(pod, most_gpus, policy) if most_gpus or is_tied else None
    named = _what_it_names(pod)
    only_takes_room = not (place or named.has_claims or named.gated or in_full)
    if only_takes_room and not (node or nominated):
        return None

    # Kubernetes' own resources come first, and ports last.
    requests = sorted(
        (+requests_of(pod)).items(), key=lambda item: (item[0].startswith(HOST_PORT), "/" in item[0], item)
    )
    constraints = Constraints() if only_takes_room else own_constraints(pod)
    is_whole = is_short(constraints)
    needs = Needs(tuple(requests[:_MOST_RESOURCES]), constraints if is_whole else UNKNOWN, spec.priority or 0)
    is_whole = is_whole and len(requests) <= _MOST_RESOURCES and not named.incomplete
    unmodelled = unmodelled_in(pod, awaits_a_clique=bool(place and not node), is_whole=is_whole)
    if only_takes_room:
        namespace, needs = named.namespace, interned(needs)
        return PodRecord(
            metadata.name,
            namespace=namespace,
            needs=needs,
            gpus=gpus,
            node=node,
            nominated=nominated,
            unmodelled=unmodelled,
        )

    scheduled = pod.condition("PodScheduled")
    return replace(
        named,
        terminating=metadata.deletion_timestamp is not None,
        ends_by=seconds(metadata.deletion_timestamp),
        owner=_owner(metadata),
        revision=metadata.label("controller-revision-hash") or metadata.label("pod-template-hash") or "",
        needs=interned(needs),
        gpus=gpus,
        place=place and interned(place),
        sharing=sharing_of(pod),
        asks_for=sys.intern(domain_annotations(pod)),
        nominated=nominated,
        pin=(spec.node_selector or {}).get(names.CLIQUE_LABEL),
        unschedulable=scheduled.reason == "Unschedulable",
        changed=max(seconds(metadata.creation_timestamp), seconds(scheduled.last_transition_time if node else None)),
        unmodelled=unmodelled,
        node_terms=short_node_terms(pod) if named.gated else (),
        prepared=pod.is_prepared,
        started=pod.has_started,
    )


def salvaged(bare: BarePod) -> PodRecord | None:
    """The record of a Pod that cannot be read in full.

    It holds the domains that it names, but is neither woken nor evicted. It is in no gang, so it gets no pin.
    """
    pod = bare.as_pod().without_withdrawn_claims()
    return None if pod.finished else replace(_what_it_names(pod), awaited=())


def unreadable_pod(name: str) -> PodRecord:
    """The record of a Pod of which only the name can be read. It counts as a user of every domain in its namespace."""
    return PodRecord(name, incomplete=True)


def _what_it_names(pod: Pod) -> PodRecord:
    """A record with the Pod's identity, node, gates and claims, which is all that can be salvaged of any Pod."""
    metadata, spec, made = pod.metadata, pod.spec, pod.generated_claims
    kept = list(spec.resource_claims or ())
    if len(kept) > MOST_CLAIMS:  # keep those for our templates, since they say which domains to create
        kept.sort(key=lambda each: domains.for_claim(each) is None)
        del kept[MOST_CLAIMS:]
    ours = next(filter(domains.for_claim, kept), None)
    domain = domains.for_claim(ours) if ours else None
    templates = {each.name: sys.intern(name) for each in kept if (name := each.resource_claim_template_name)}
    implied = [each.template for claim in kept if (each := domains.for_claim(claim))]
    gates = [gate.name for gate in spec.scheduling_gates or ()]
    return PodRecord(
        metadata.name,
        metadata.uid,
        namespace=sys.intern(metadata.namespace),
        created=metadata.creation_timestamp or "",
        has_channel=ours is not None,
        other_claims=tuple(
            PodClaim(each.name, each.resource_claim_name or made.get(each.name), each.resource_claim_template_name)
            for each in kept
            if not domains.for_claim(each)
        ),
        template=sys.intern(domain.template) if domain else None,
        claim=(ours.resource_claim_name or made.get(ours.name)) if ours else None,
        templates=tuple(dict.fromkeys([*templates.values(), *implied])),
        claims=tuple(each.resource_claim_name for each in kept if each.resource_claim_name),
        awaited=tuple(template for name, template in templates.items() if name not in made),
        generated=tuple((template, claim) for name, template in templates.items() if (claim := made.get(name))),
        incomplete=len(kept) < len(spec.resource_claims or ()),
        added_claim=_added_claim(pod, kept) if len(kept) > 1 and not spec.node_name else None,
        woken_for=(metadata.annotation(names.WOKEN_ANNOTATION) or "")[:LONGEST_UID] or None,
        node=sys.intern(spec.node_name) if spec.node_name else None,
        gated=names.PLACEMENT_GATE in gates,
        other_gates=tuple(gate for gate in gates if gate != names.PLACEMENT_GATE)[:_MOST_GATES],
    )


def _added_claim(pod: Pod, claims: Sequence[PodClaim]) -> PodClaim | None:
    """The claim that the webhook added. It always adds its label too, so without that the Pod's author wrote it."""
    if not pod.metadata.label(names.PARTITION_LABEL):
        return None
    return next((each for each in claims if domains.for_template(each.resource_claim_template_name)), None)


def _owner(metadata: Metadata) -> Owner | None:
    """The Pod's controller, unless the reference to it is longer than that to any real object."""
    owner = metadata.controller
    if owner is None or max(map(len, (owner.api_version, owner.kind, owner.name, owner.uid))) > LONGEST_NAME:
        return None
    return interned(owner)
