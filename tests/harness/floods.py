"""Large objects, and large or unfinished requests to a webhook of our own on loopback."""

import asyncio
import contextlib
import json
import ssl
from collections import Counter

from tests.harness import objects

_TLS = ssl.create_default_context()
_TLS.check_hostname, _TLS.verify_mode = False, ssl.CERT_NONE
_PIECE = 64 * 1024


def pod_of(size, name="large", **fields):
    """A valid Pod of about this many bytes."""
    environment = [{"name": f"V{number}", "value": "x" * 10_000} for number in range(size // 10_030)]
    pod = objects.pod(name, **fields)
    pod["spec"]["containers"][0]["env"] = environment
    return pod


def large_pod(name):
    return pod_of(1_000_000, name, templates={"channel": objects.TEMPLATE})


def large_template(name):
    """About 840 kB, in the longest selectors that the API server takes."""
    selectors = [{"cel": {"expression": f"device.driver == '{'x' * 10_000}'"}}] * 28
    return objects.claim_template(name, *(objects.request("any", f"r{n}", selectors=selectors) for n in range(3)))


def review_of(size):
    return json.dumps(objects.review(pod_of(size))).encode()


async def post(port, body, *, withheld=0, go=None):
    """Send all but the last `withheld` bytes once the event `go` is set, and return the status of the answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=_TLS)
    try:
        if go:
            await go.wait()
        with contextlib.suppress(ConnectionError):
            writer.write(b"POST /mutate HTTP/1.1\r\nHost: webhook\r\nContent-Length: %d\r\n\r\n" % len(body))
            sent = memoryview(body)[: len(body) - withheld]
            for start in range(0, len(sent), _PIECE):
                writer.write(sent[start : start + _PIECE])
                await writer.drain()
        return int((await reader.readline()).split()[1])
    finally:
        writer.transport.abort()


def flood(port, count, body, *, withheld=0, meanwhile=lambda: None):
    """Send `count` requests at once, calling `meanwhile` until they end. Return how often each status came back."""

    async def run():
        go = asyncio.Barrier(count)
        posts = asyncio.gather(*(post(port, body, withheld=withheld, go=go) for _ in range(count)))
        async with asyncio.timeout(120):
            while not posts.done():
                await asyncio.to_thread(meanwhile)
                await asyncio.wait([posts], timeout=0.2)
        return Counter(posts.result())

    return asyncio.run(run())
