import asyncio

import httpx

from nvlink_webhook.runtime.process import Process


def test_a_background_task_that_dies_fails_healthz():
    async def scenario():
        fuse = asyncio.Event()

        async def doomed():
            await fuse.wait()
            raise RuntimeError("boom")

        async with Process("127.0.0.1", 0) as process, httpx.AsyncClient(trust_env=False) as client:
            task = process.spawn("doomed", doomed())
            url = f"http://127.0.0.1:{process.health_port}/healthz"
            before = await client.get(url)
            fuse.set()
            await asyncio.wait([task])
            after = await client.get(url)
        return before.status_code, after.status_code, after.text

    assert asyncio.run(scenario()) == (200, 503, "task died: doomed\n")
