"""An authenticated connection to the API server. This is the only module that uses the `kubernetes` client."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from multidict import CIMultiDict

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.access import Access, find_access
from nvlink_webhook.kube.access import own_namespace as own_namespace

JSON = "application/json"
API_TIMEOUT = 10.0


REFUSALS = (400, 403, 413, 422)
"""The statuses with which the API server would refuse the same write again."""


class ApiError(Error):
    """The API server refused a request or, with status 0, did not answer it."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class TooLargeError(Error):
    """An answer is larger than the caller allowed."""


class ApiStatus(msgspec.Struct):
    """The Status object in which the API server reports an error."""

    code: int = 0
    message: str = ""


class Transport:
    """Reaches the cluster that kubectl would with the same options and environment, as the same user."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._renewing = asyncio.Lock()
        self.context = context
        """Once connected, the context in use. It is None for a Pod's service account."""
        self.default_namespace = "default"

    @property
    def options(self) -> list[str]:
        """The options with which a command that we print acts on this cluster, even after a `use-context`."""
        named = {"kubeconfig": self._kubeconfig, "context": self.context}
        return [f"--{name}={value}" for name, value in named.items() if value]

    async def __aenter__(self) -> Self:
        self._access = await find_access(self._kubeconfig, self.context)
        self.context, self.default_namespace = self._access.target.context, self._access.namespace
        self._clients = [_client_for(self._access)]
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients:
            await client.close()

    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        largest: int | None = None,
        seconds: float = API_TIMEOUT,
    ) -> bytes:
        """Send a request, and return the body of its answer. `seconds` is how long the API server may be silent.

        An answer of more than `largest` bytes is not read to its end, and raises TooLargeError.
        """
        with self._failures(method, path):
            timeout = aiohttp.ClientTimeout(total=3 * seconds, sock_read=seconds)
            async with await self._open(method, path, query, body, headers, timeout, seconds) as response:
                chunks, size = [], 0
                async for chunk in response.content.iter_any():
                    chunks.append(chunk)
                    size += len(chunk)
                    if largest is not None and size > largest:
                        raise TooLargeError(f"{method} {path}: the answer is larger than {largest:,} bytes")
                return b"".join(chunks)

    async def lines(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str], silence: float
    ) -> AsyncIterator[list[bytes]]:
        """Yield a response's lines in batches as they arrive. The first batch is empty, and shows that it has begun."""
        with self._failures("WATCH", path):
            timeout = aiohttp.ClientTimeout(total=None, sock_read=silence)
            async with await self._open("GET", path, query, None, headers, timeout) as response:
                yield []
                pending = b""
                async for chunk in response.content.iter_any():
                    *complete, pending = (pending + chunk).split(b"\n")
                    yield complete

    async def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: object,
        headers: Mapping[str, str] | None,
        limits: aiohttp.ClientTimeout,
        seconds: float = API_TIMEOUT,
    ) -> aiohttp.ClientResponse:
        plain = {"Accept": JSON, "Accept-Encoding": "identity", "Content-Type": JSON, **(headers or {})}

        async def send(access: Access) -> aiohttp.ClientResponse:
            url = access.server + path + (f"?{urlencode(query)}" if query else "")
            signed = CIMultiDict([*plain.items(), *access.credentials.headers(), *access.target.user.impersonation()])
            async with asyncio.timeout(seconds):
                reply = await self._clients[-1].request(method, url, signed, body, _request_timeout=limits)
            response: aiohttp.ClientResponse = reply.response
            return response

        access = self._access
        response = await send(access)
        if response.status == 401:  # the credentials may have been rotated
            response.release()
            try:
                await self._renew(access)
            except Error as error:
                raise ApiError(401, f"{method} {path}: 401 Unauthorized, and {error}") from None
            response = await send(self._access)
        if response.status < 300:
            return response
        async with response:
            message = _message(await response.read())
        wait = response.headers.get("Retry-After", "")
        raise ApiError(
            response.status,
            f"{method} {path}: {response.status} {message}",
            int(wait) if wait.isdecimal() else 0,
        )

    @contextlib.contextmanager
    def _failures(self, method: str, path: str) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            route = " through the proxy" if self._access.proxy else ""
            raise ApiError(
                0, f"{method} {path}: no answer from {self._access.server}{route}: {_cause(error)}"
            ) from None

    async def _renew(self, refused: Access) -> None:
        """Load the credentials again, once for all the requests that they failed. We never move to another cluster."""
        async with self._renewing:
            if self._access is not refused:
                return
            renewed = await find_access(self._kubeconfig, self.context)
            if renewed.server != refused.server:
                raise Error(f"the kubeconfig now leads to {renewed.server}, not to {refused.server}")
            if (renewed.credentials.certificates, renewed.proxy) != (refused.credentials.certificates, refused.proxy):
                self._clients.append(_client_for(renewed))  # the old one still carries our watches
            self._access = renewed


def _client_for(access: Access) -> RESTClientObject:
    configuration = Configuration(host=access.server)
    configuration.proxy = access.proxy
    configuration.tls_server_name = access.target.cluster.tls_server_name or None
    configuration.connection_pool_maxsize = 0  # watches must never use up the pool
    configuration.client_session_kwargs = {
        "headers": {"User-Agent": "nvlink-webhook"},
        "read_bufsize": 2**17,  # a small buffer keeps a burst of watch events from holding the event loop
        "trust_env": False,  # `access` has chosen the proxy, and the client would read NO_PROXY differently
    }
    client = RESTClientObject(configuration)
    client.ssl_context = access.credentials.tls or client.ssl_context
    return client


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, aiohttp.ClientResponseError):  # its text has a URL, which may hold a proxy's password
        return f"{error.status} {error.message}"
    return str(error) or type(error).__name__


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=ApiStatus).message
    except ValueError:
        return body[:200].decode(errors="replace").strip()
