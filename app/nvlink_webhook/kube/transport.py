"""An authenticated connection to the API server. This is the only module that uses the `kubernetes` client."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from nvlink_webhook.errors import Error

JSON = "application/json"
REQUEST_TIMEOUT = 10.0
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ApiError(Error):
    """The API server refused a request or, with status 0, did not answer it."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class TooLargeError(Error):
    pass


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Transport:
    """Uses the kubeconfig that is named, else the Pod's service account, else the usual kubeconfig."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._configuration = Configuration()
        self.default_namespace = "default"

    async def __aenter__(self) -> Self:
        await self._load_credentials()
        # A small buffer keeps a burst of watch events from holding the event loop.
        self._configuration.client_session_kwargs = {"read_bufsize": 2**17}
        self._configuration.connection_pool_maxsize = 0  # watches must never use up the pool
        try:
            self._client = ApiClient(self._configuration)
        except OSError as error:
            raise Error(f"cannot load the certificates that the kubeconfig names: {error}") from None
        self._client.user_agent = "nvlink-webhook"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        largest: int | None = None,
        seconds: float = REQUEST_TIMEOUT,
    ) -> bytes:
        """An answer of more than `largest` bytes is not read to its end, and raises TooLargeError.

        `seconds` is how long the API server may be silent.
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
        seconds: float = REQUEST_TIMEOUT,
    ) -> aiohttp.ClientResponse:
        async def send() -> aiohttp.ClientResponse:
            _, url, signed, _, _ = await self._client.param_serialize(
                method,
                path,
                query_params=list((query or {}).items()),
                header_params={"Accept": JSON, "Accept-Encoding": "identity", **(headers or {})},
                auth_settings=["BearerToken"],
            )
            async with asyncio.timeout(seconds):
                reply = await self._client.call_api(method, url, signed, body, _request_timeout=limits)
            response: aiohttp.ClientResponse = reply.response
            return response

        response = await send()
        if response.status == 401:  # the token may have been rotated
            response.release()
            with contextlib.suppress(Error):
                await self._load_credentials()
            response = await send()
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
            cause = "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            raise ApiError(0, f"{method} {path}: no answer from {self._configuration.host}: {cause}") from None

    async def _load_credentials(self) -> None:
        in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and not (self._kubeconfig or self._context)
        path = str(self._kubeconfig or config.KUBE_CONFIG_DEFAULT_LOCATION)
        if self._kubeconfig and not self._kubeconfig.is_file():
            raise Error(f"cannot use kubeconfig {path}: there is no such file")
        try:
            if in_cluster:
                config.load_incluster_config(self._configuration)
                self.default_namespace = own_namespace() or self.default_namespace
            else:
                loader: Any = await config.load_kube_config(
                    path, self._context, self._configuration, persist_config=False
                )
                self.default_namespace = loader.current_context["context"].get("namespace") or "default"
        except Exception as error:  # the loader lets through whatever a malformed file makes it raise
            source = "the Pod's service account" if in_cluster else f"kubeconfig {path}"
            # A YAML error's full text quotes the file, which may hold credentials, so use only its `problem`.
            cause = " ".join(str(getattr(error, "problem", error)).split())
            raise Error(f"cannot use {source}: {cause} (see --kubeconfig and --context)") from None


def own_namespace() -> str | None:
    """The namespace of the Pod that we run in."""
    return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else None


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=Status).message
    except ValueError:
        return body[:200].decode(errors="replace").strip()
