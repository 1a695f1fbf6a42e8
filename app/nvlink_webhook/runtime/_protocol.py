"""A wrapper around uvicorn's HTTP protocol, which makes two changes.

- A request that does not arrive in time is ended. uvicorn would wait for ever, and hold what it had received.
- Each response is sent in one piece. uvicorn writes the head and the body separately, which makes two TLS records, two
  system calls and two wake-ups of the client.

The wrapper reads none of uvicorn's state. It sees the bytes that come in, and the calls of the application.
"""

import asyncio
import copy
from typing import Any, cast

import httptools
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_TIMEOUT = 5
"""Seconds for a request's head and body to arrive. It is less than a stopping server waits for its requests."""

_TOO_SLOW = b"the request did not arrive within %d s\n" % REQUEST_TIMEOUT
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: text/plain; charset=utf-8\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_TOO_SLOW), _TOO_SLOW)
)


class HttpConnection(asyncio.Protocol):
    """One client's connection. It passes everything on to uvicorn, and checks once a second that it is still in use."""

    def __init__(self, config: Config, *arguments: Any, **options: Any) -> None:
        """Take the arguments of uvicorn's protocol."""
        if not config.loaded:
            config.load()
        self._keep_alive = config.timeout_keep_alive
        self._requests = _Requests(config.loaded_app)
        self._parser = httptools.HttpRequestParser(self._requests)  # it only finds where each request begins and ends
        config = copy.copy(config)  # so that only this connection's requests are counted
        config.loaded_app = self._requests.answer
        self._uvicorn = HttpToolsProtocol(config, *arguments, **options)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, _JoiningTransport(cast(asyncio.Transport, transport)))
        self._uvicorn.connection_made(self._transport)
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    def data_received(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        try:  # noqa: SIM105, since `suppress` would build an object for each read
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            pass  # uvicorn meets the same fault, and answers it
        self._uvicorn.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        # If it is given an error, such as a reset, uvicorn leaves its keep-alive timer running, and so stays in memory.
        self._uvicorn.connection_lost(None)

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)
        requests = self._requests
        if not requests.unanswered:
            # uvicorn's own timer misses a connection that sends no request, or sends more of one that was refused.
            if requests.age >= self._keep_alive:
                self._transport.close()
        elif requests.arriving and requests.age >= REQUEST_TIMEOUT and not self._transport.is_closing():
            self._transport.write(_TIMED_OUT)
            self._transport.close()
            # Closing a TLS connection waits for the peer, and the application would hold the body meanwhile.
            self.connection_lost(None)
        requests.age += 1


class _Requests:
    """How far a connection's requests have come. httptools reports their arrival, and uvicorn calls `answer`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.unanswered = 0
        """The requests that have begun to arrive, and that the application has not finished with."""
        self.arriving = False
        """Whether some of the latest request is still to come."""
        self.age = 0
        """Whole seconds since the latest request began, or since the connection did if there has been none."""

    def on_message_begin(self) -> None:
        self.unanswered += 1
        self.arriving = True
        self.age = 0

    def on_message_complete(self) -> None:
        self.arriving = False

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        finally:
            self.unanswered -= 1


class _JoiningTransport:
    """A transport that holds what is written until the event loop's next turn, and then sends it in one piece."""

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
