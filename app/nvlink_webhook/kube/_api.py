"""The API's verbs. Reads decode straight into the caller's type; writes take plain dicts."""

import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import msgspec
from msgspec import Raw, Struct

from nvlink_webhook.kube.repair import as_utf8, repaired, repaired_in_thread
from nvlink_webhook.kube.resources import PODS, Resource, Selection
from nvlink_webhook.kube.transport import API_TIMEOUT, JSON, ApiError, ApiStatus, TooLargeError, Transport

PAGE_SIZE = 250
LARGEST_PAGE = 8 * 1024 * 1024
"""The most bytes in a page of several objects."""
_STRATEGIC_PATCH = {"Content-Type": "application/strategic-merge-patch+json"}
_SPARE_FRAMES = 30
"""Stack frames to keep spare: more than the calls between decoding a page or event and decoding an object in it."""
_MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}

T = TypeVar("T")
Json = dict[str, Any]
RequestHook = Callable[[str], Awaitable[None]]
"""A function that is awaited with the HTTP method before each request, and may delay or refuse that request."""


class _ListMeta(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class Page(Struct):
    """One page of a list, with its objects undecoded."""

    metadata: _ListMeta
    items: list[Raw] | None = None


class WatchEvent(Struct):
    type: str
    object: Raw


class _Named(Struct):
    name: str


class _Discovery(Struct):
    resources: list[_Named] | None = None


@dataclass(frozen=True)
class Api:
    """Requests to the API server, each of which first passes through `hooks`."""

    transport: Transport
    hooks: tuple[RequestHook, ...] = ()
    _served: dict[Resource, Resource] = field(default_factory=dict)
    timeout: float = API_TIMEOUT

    def behind(self, hook: RequestHook) -> Self:
        """The same connection with one more hook, which may delay or refuse each request."""
        return replace(self, hooks=(*self.hooks, hook))

    async def served_version(self, resource: Resource) -> str | None:
        """The newest version in which the cluster serves a resource. Later requests use it."""
        for version in (resource.api_version, *resource.older_versions):
            candidate = replace(resource, api_version=version)
            with ignoring(404):
                found = decode(await self._request("GET", candidate.root), _Discovery)
                if any(each.name == resource.plural for each in found.resources or ()):
                    self._served[resource] = candidate
                    return version
        return None

    async def get(self, resource: Resource, shape: type[T], namespace: str | None, name: str) -> T | None:
        if name in (".", "..") or "/" in name or "%" in name:  # no object has such a name, and a URL would act on it
            return None
        with ignoring(404):
            return await _decode_answer(await self._request("GET", self._path(resource, namespace, name)), shape)
        return None

    async def pages(self, selection: Selection) -> AsyncIterator[Page]:
        """List page by page. We send no resourceVersion, so the API server must not answer from a stale cache.

        It limits a page by its number of objects, and one object can have megabytes. So a page that proves too large
        is dropped and asked for again with fewer objects.
        """
        path, accept = self._path(selection.resource, selection.namespace), _accept(selection, "List")
        query, limit = selection.query, PAGE_SIZE
        while True:
            try:
                largest = LARGEST_PAGE if limit > 1 else None
                body = await self._request("GET", path, query | {"limit": str(limit)}, None, accept, largest)
            except TooLargeError:
                limit = max(1, limit // 8)
                continue
            page = await _decode_answer(body, Page)
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page
            if len(body) < LARGEST_PAGE // 2:
                limit = min(PAGE_SIZE, limit * 2)

    async def raw_items(self, selection: Selection) -> AsyncIterator[Raw]:
        """The objects of all pages, undecoded. Only one page is in memory at a time."""
        async for page in self.pages(selection):
            for raw in page.items or ():
                yield raw

    async def items(self, selection: Selection, shape: type[T]) -> list[T]:
        return [decode(raw, shape) async for raw in self.raw_items(selection)]

    async def watch(self, selection: Selection, since: str, silence: float) -> AsyncIterator[list[WatchEvent]]:
        query = selection.query | {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(300, 600)),
        }
        stream: Any = self.transport.lines(
            self._path(selection.resource, selection.namespace), query, _accept(selection, ""), silence
        )
        async with contextlib.aclosing(stream):
            async for lines in stream:
                events: list[WatchEvent] = []
                for line in filter(None, lines):
                    event = await _decode_answer(line, WatchEvent)
                    if event.type == "ERROR":
                        yield events
                        status = decode(event.object, ApiStatus)
                        raise ApiError(
                            status.code, f"WATCH {selection.resource.plural}: {status.code} {status.message}"
                        )
                    events.append(event)
                yield events

    async def create(self, resource: Resource, namespace: str | None, body: Json, *, dry_run: bool = False) -> Json:
        query = {"dryRun": "All"} if dry_run else None
        return decode(await self._request("POST", self._path(resource, namespace), query, body), Json)

    async def update(self, resource: Resource, namespace: str | None, body: Json) -> Json:
        """Replace an object. This fails with 409 unless the body's resourceVersion is current."""
        return decode(
            await self._request("PUT", self._path(resource, namespace, body["metadata"]["name"]), None, body), Json
        )

    async def annotate_pod(self, namespace: str, name: str, uid: str, annotations: Mapping[str, str]) -> None:
        """Annotate a Pod through its status subresource.

        The right to patch Pods themselves would also let us change their images. The right to patch `pods/status` does
        not.
        """
        body = {"metadata": {"uid": uid, "annotations": annotations}}
        await self._request("PATCH", f"{PODS.path(namespace, name)}/status", None, body, _MERGE_PATCH)

    async def withdraw_claim(self, namespace: str, name: str, uid: str, claim: str) -> None:
        """Record in a Pod's status that one of its claims needs no ResourceClaim."""
        body = {
            "metadata": {"uid": uid},
            "status": {"resourceClaimStatuses": [{"name": claim, "resourceClaimName": None}]},
        }
        await self._request("PATCH", f"{PODS.path(namespace, name)}/status", None, body, _STRATEGIC_PATCH)

    async def patch(
        self, resource: Resource, namespace: str, name: str, body: Json, *, strategic: bool = False
    ) -> None:
        """Send a merge patch, or a strategic one.

        A strategic patch can remove one item from a list. Only Kubernetes' own kinds take one.
        """
        headers = _STRATEGIC_PATCH if strategic else _MERGE_PATCH
        await self._request("PATCH", self._path(resource, namespace, name), None, body, headers)

    async def evict(self, namespace: str, name: str, uid: str) -> None:
        """Evict a Pod. This fails with 429 where a disruption budget forbids it."""
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        await self._request("POST", f"{PODS.path(namespace, name)}/eviction", None, body)

    async def delete(self, resource: Resource, namespace: str, name: str, uid: str, version: str = "") -> None:
        """Delete the object with this uid. With a `version`, this fails with 409 if the object has changed at all."""
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        await self._request("DELETE", self._path(resource, namespace, name), None, {"preconditions": preconditions})

    def _path(self, resource: Resource, namespace: str | None, name: str | None = None) -> str:
        return self._served.get(resource, resource).path(namespace, name)

    async def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        largest: int | None = None,
    ) -> bytes:
        for hook in self.hooks:
            await hook(method)
        return await self.transport.request(method, path, query, body, headers, largest, self.timeout)


class ignoring:  # lower case, like contextlib.suppress
    """Suppress the ApiErrors with these statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, ApiError) and error.status in self._statuses


@contextlib.contextmanager
def unless_replaced() -> Iterator[None]:
    """Suppress the failure of a patch that names a uid, if its object was deleted or replaced by another.

    The API server takes the old uid for an attempt to change that field, and answers 422. An admission policy denies
    with 422 too, so only the message tells the two apart.
    """
    try:
        yield
    except ApiError as error:
        has_another_uid = error.status == 422 and "metadata.uid: Invalid value" in str(error)
        if not (has_another_uid or error.status in (404, 409)):
            raise


def decode(body: bytes | Raw, shape: type[T]) -> T:
    try:
        try:
            return _decode_unrepaired(body, shape)
        except _NeedsRepairError:
            return msgspec.json.decode(repaired(bytes(body)), type=shape)
    except ValueError as error:
        raise _undecodable(error) from None


async def _decode_answer(body: bytes, shape: type[T]) -> T:
    """Like `decode`, but any slow repair is made in a thread. No `Raw` in the result needs one again."""
    body = as_utf8(body)  # msgspec checks this only in the fields that it reads, and so not in a Raw
    try:
        return _decode_unrepaired(body, shape, _SPARE_FRAMES)
    except _NeedsRepairError:
        return decode(await repaired_in_thread(body), shape)
    except ValueError as error:
        raise _undecodable(error) from None


def _undecodable(error: ValueError) -> ApiError:
    return ApiError(0, f"cannot decode the API server's answer: {error}")


class _NeedsRepairError(Exception):
    pass


def _decode_unrepaired(body: bytes | Raw, shape: type[T], spare_frames: int = 0) -> T:
    """Decode the body as it is, or raise _NeedsRepairError if a repair may help.

    msgspec's limit on depth is whatever is left of Python's stack, so this first uses up `spare_frames` of that.
    """
    if spare_frames:
        return _decode_unrepaired(body, shape, spare_frames - 1)
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:  # the JSON is sound, so there is nothing to repair
        raise
    except (ValueError, RecursionError):
        raise _NeedsRepairError from None


def _accept(selection: Selection, suffix: str) -> dict[str, str]:
    if not selection.metadata_only:
        return {}
    return {"Accept": f"{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"}
