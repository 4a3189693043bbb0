"""A TCP proxy that cuts one connection at a chosen moment."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """Cuts when a client sends `trigger` after `after`. With `deliver`, the server first acts on it."""

    def __init__(self, port, trigger, *, after=b"", skip=0, deliver=False, stay_down=False):
        self._server_port, self._trigger, self._after = port, trigger, after
        self._skip, self._deliver, self._stay_down = skip, deliver, stay_down
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cut = threading.Event()
        self._clients = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self._server_port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients.append(client)
                muted = threading.Event()
                threading.Thread(target=self._to_server, args=(client, server, muted), daemon=True).start()
                threading.Thread(target=self._to_client, args=(client, server, muted), daemon=True).start()

    def _to_server(self, client, server, muted):
        armed = False
        with suppress(OSError):
            while data := client.recv(1 << 20):
                armed = armed or self._after in data
                if armed and self._trigger in data and not self.cut.is_set():
                    self._skip -= 1
                    if self._skip < 0:
                        self.cut.set()
                        if self._stay_down:
                            _hang_up(self._listener, *(each for each in self._clients if each is not client))
                        if not self._deliver:
                            break
                        muted.set()
                server.sendall(data)
        _hang_up(client, server)

    def _to_client(self, client, server, muted):
        with suppress(OSError):
            while (data := server.recv(1 << 20)) and not muted.is_set():
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
