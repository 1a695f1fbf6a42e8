"""Waiting for state. The limits are generous: they end a hang, and measure nothing."""

import socket
import time

import httpx


def until(check, what="", seconds=60):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while True:
        try:
            if result := check():
                return result
        except (httpx.TransportError, ConnectionError) as error:
            result = error
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds} s: {what or check} (last result: {result!r})")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def stays(check, what, seconds=2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"stopped being true: {what}"
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
