"""Whether a reconciler holds the Lease."""

import asyncio
from datetime import UTC, datetime

from nvlink_webhook.kube import resources
from nvlink_webhook.kube._api import Api, Json
from nvlink_webhook.model import names


async def has_leader(api: Api, home: str) -> bool:
    async def read() -> Json:
        return dict((await api.get(resources.LEASES, Json, home, names.PRODUCT) or {}).get("spec", {}))

    lease = await read()
    if not (lease.get("holderIdentity") and lease.get("renewTime")):
        return False
    duration = lease.get("leaseDurationSeconds", 15)
    if abs(datetime.now(UTC) - datetime.fromisoformat(lease["renewTime"])).total_seconds() < duration:
        return True
    # The renewal looks old, but our clock may be wrong. Wait and see whether the Lease is renewed.
    await asyncio.sleep(min(duration / 3, 10))
    return await read() != lease
