"""Waiting for state. The limits are generous: they end a hang, and measure nothing."""

import contextlib
import socket
import time

import httpx

PORTS = range(20000, 30000)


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
    """A port that stays this process's to use, even while the server on it restarts.

    The kernel never picks from PORTS for a client or for port 0. Other test processes pass over the port because
    its UDP twin stays bound until this process ends.
    """
    for port in PORTS:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as reservation:
            reservation.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            reservation.detach()
            return port
    raise AssertionError(f"no free port in {PORTS}")
