"""Released names of the HTTP server whose replacements have other methods."""

import asyncio
from typing import Any

from uvicorn import Config
from uvicorn.server import ServerState

from nvlink_webhook.runtime._protocol import HttpConnection


class JoiningProtocol(HttpConnection):
    """`HttpConnection` with the methods of uvicorn's protocol, since the released class was a subclass of that."""

    def __init__(
        self,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        super().__init__(config, server_state, app_state, _loop)

    def on_response_complete(self) -> None:
        self._uvicorn.on_response_complete()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_uvicorn"), name)
