"""Request bodies, read within a limit for each and a limit for all of them together."""

from starlette.types import Message, Receive, Scope

from nvlink_webhook.errors import Error

LARGEST_REVIEW = 7 * 1024 * 1024
"""The most bytes in a review. The API server takes a Pod of up to 3 MiB, which can double in size as JSON."""
LARGEST_SMALL_REVIEW = 128 * 1024
"""The most bytes in a small review. Nearly every review is small, and so is never refused for lack of memory."""
ROOM_FOR_LARGE_REVIEWS = 32 * 1024 * 1024
"""Bytes for all the larger reviews that are arriving or being decided at one time."""


class RefusedError(Error):
    """A request that is refused with an HTTP status, before any decision."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class DisconnectedError(Exception):
    """The client has gone, or was too slow and has been sent away."""


class Bodies:
    """Reads request bodies, and keeps count of the room that the large ones take."""

    def __init__(self) -> None:
        self._room = ROOM_FOR_LARGE_REVIEWS

    async def read(self, scope: Scope, message: Message, receive: Receive) -> tuple[bytes, int]:
        """Read the body that starts with `message`. Return it and the room that it takes, which is for `release`.

        Room is taken for the whole declared length at once. Taking it piece by piece would let many unfinished uploads
        fill it, and none of them could finish.
        """
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        chunks, size, taken = [], 0, 0
        try:
            while True:
                if message["type"] == "http.disconnect":
                    raise DisconnectedError
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                taken = self._take(max(size, declared), taken)
                if not message.get("more_body"):
                    return b"".join(chunks), taken
                message = await receive()
        except BaseException:
            self.release(taken)
            raise

    def release(self, taken: int) -> None:
        self._room += taken

    def _take(self, size: int, taken: int) -> int:
        if size > LARGEST_REVIEW:
            raise RefusedError(413, f"the body is larger than {LARGEST_REVIEW:,} bytes")
        if size <= max(taken, LARGEST_SMALL_REVIEW):
            return taken
        if size - taken > self._room:
            cause = f"too many reviews of more than {LARGEST_SMALL_REVIEW:,} bytes are in progress; try again"
            raise RefusedError(429, cause)
        self._room -= size - taken
        return size
