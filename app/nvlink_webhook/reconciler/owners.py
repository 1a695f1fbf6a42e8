"""Whom an Event about a Pod is addressed to."""

from nvlink_webhook.placement.members import Member


def owner_of(member: Member) -> dict[str, str]:
    """What an Event about this Pod refers to: its controller, or else the Pod itself."""
    if owner := member.owner:
        return {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    return {"apiVersion": "v1", "kind": "Pod", "name": member.name, "uid": member.uid}
