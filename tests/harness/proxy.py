"""A TCP proxy on loopback: the Service in front of the replicas, and the place to break a network."""

import contextlib
import ipaddress
import itertools
import socket
import threading


class Proxy:
    def __init__(self, backends=(), host="127.0.0.1", port=0):
        assert ipaddress.ip_address(host).is_loopback, f"{host} is not loopback"
        self.backends = list(backends)
        """Ports on 127.0.0.1 for new connections, taken in turn. Open connections stay where they are."""
        self._turn = itertools.count()
        self._open, self._silenced = set(), set()
        self._listener = socket.create_server((host, port))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        """End the open connections."""
        for connection in list(self._open):
            _shut(connection)

    def blackhole(self):
        """The open connections stay open, and carry nothing ever again."""
        self._silenced |= self._open

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client:
            if backends := list(self.backends):
                with socket.create_connection(("127.0.0.1", backends[next(self._turn) % len(backends)])) as server:
                    self._open |= {client, server}
                    back = threading.Thread(target=self._pump, args=[server, client], daemon=True)
                    back.start()
                    self._pump(client, server)
                    back.join()
                    self._open -= {client, server}

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _shut(sink)


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
