"""uvicorn's HTTP protocol, with three changes. It relies on uvicorn's internals, so pyproject.toml caps its version.

- Each response is sent in one piece. uvicorn writes the head and the body separately, which makes two TLS records, two
  system calls and two wake-ups of the client.
- A request that does not arrive in time is ended. uvicorn would wait for ever, and hold what it had received.
- A connection has one timer, which ticks every second. uvicorn sets and cancels one for each request.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_TIMEOUT = 5
"""Seconds for a request's head and body to arrive. It is less than a stopping server waits for its requests."""

_TOO_SLOW = b"the request did not arrive within %d s\n" % REQUEST_TIMEOUT
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (
    len(_TOO_SLOW),
    _TOO_SLOW,
)


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _JoiningTransport(transport)))
        self._watch(self.scope, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._unset_keepalive_if_required()

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def _watch(self, seen: object, seconds: int) -> None:
        """`seen` is the request that was current a second ago, and had been for `seconds`."""
        seconds = seconds + 1 if self.scope is seen else 0
        cycle = self.cycle if self.cycle and self.cycle.scope is self.scope else None  # None until the head is complete
        if self.scope is None or (cycle and cycle.response_complete):
            if seconds > self.timeout_keep_alive:
                self.transport.close()
        elif (cycle is None or cycle.more_body) and seconds >= REQUEST_TIMEOUT and not self.transport.is_closing():
            self.transport.write(_TIMED_OUT)
            self.transport.close()
            if cycle:  # at once: closing a TLS connection waits for the peer, and the handler holds the body meanwhile
                cycle.disconnected = True
                cycle.message_event.set()
        self._timer = self.loop.call_later(1, self._watch, self.scope, seconds)


class _JoiningTransport:
    """Holds what is written until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._pieces: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            self._call_soon(self._flush)
        self._pieces.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._pieces and not self.is_closing():
            self._transport.write(b"".join(self._pieces))
        self._pieces.clear()
