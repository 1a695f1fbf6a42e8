"""Which of a Pod's volume claims leave it free to run on any node."""

import asyncio
from collections.abc import Set

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.resources import VOLUME_CLAIMS
from nvlink_webhook.model.scheduling import VolumeClaim

MOST_READ = 8
"""The most volume claims that are read for one Pod. Any further ones count as unknown."""


async def for_many_nodes(api: Api, namespace: str, claims: Set[str]) -> set[str]:
    names = sorted(claims)[:MOST_READ]
    found = await asyncio.gather(*(api.get(VOLUME_CLAIMS, VolumeClaim, namespace, name) for name in names if name))
    return {each.metadata.name for each in found if each and each.is_for_many_nodes}
