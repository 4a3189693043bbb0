"""A TCP proxy that cuts one connection at a chosen moment."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """Cuts when a client sends `trigger` after `after`, having let `skip` such messages pass.

    With `deliver` the server first acts on it, and with `answer` the client also gets the reply. `meanwhile` is called
    while the message is held up, which times any other fault exactly.
    """

    def __init__(
        self, port, trigger, *, after=b"", skip=0, deliver=False, answer=False, stay_down=False, meanwhile=lambda: None
    ):
        self._server_port, self._trigger, self._after = port, trigger, after
        self._skip, self._deliver, self._stay_down = skip, deliver or answer, stay_down
        self._answer, self._meanwhile = answer, meanwhile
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
                try:
                    server = socket.create_connection(("127.0.0.1", self._server_port))
                except ConnectionError:  # It is restarting.
                    _hang_up(client)
                    continue
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients.append(client)
                ending = threading.Event()
                threading.Thread(target=self._to_server, args=(client, server, ending), daemon=True).start()
                threading.Thread(target=self._to_client, args=(client, server, ending), daemon=True).start()

    def _to_server(self, client, server, ending):
        armed = False
        with suppress(OSError):
            while data := client.recv(1 << 20):
                armed = armed or self._after in data
                if armed and self._trigger in data and not self.cut.is_set():
                    self._skip -= 1
                    if self._skip < 0:
                        self.cut.set()
                        self._meanwhile()
                        if self._stay_down:
                            _hang_up(self._listener, *(each for each in self._clients if each is not client))
                        if not self._deliver:
                            break
                        ending.set()
                server.sendall(data)
        _hang_up(client, server)

    def _to_client(self, client, server, ending):
        with suppress(OSError):
            while data := server.recv(1 << 20):
                last = ending.is_set()
                if self._answer or not last:
                    client.sendall(data)
                if last:
                    break
        _hang_up(client, server)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
