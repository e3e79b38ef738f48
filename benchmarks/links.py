"""A loopback relay that can be cut, stalled or slowed. Each new connection goes to the next server."""

import socket
import threading
import time
from contextlib import suppress
from itertools import cycle


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Link:
    def __init__(self, *server_ports: int) -> None:
        self._listener, self._server_ports = socket.create_server(("127.0.0.1", 0)), cycle(server_ports)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.stalled_until = self.slow_until = 0.0
        self._open: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            near = self._listener.accept()[0]
            try:
                far = socket.create_connection(("127.0.0.1", next(self._server_ports)))
            except OSError:
                near.close()
                continue
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open += [near, far]
            for pair in ((near, far), (far, near)):
                threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(16384):
                time.sleep(max(self.stalled_until - time.monotonic(), 0) + 0.1 * (time.monotonic() < self.slow_until))
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()
