"""Listening, logging in, and the faults that a test can ask for."""

import re
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from vertica_stand_in.grammar import statements
from vertica_stand_in.session import Session
from vertica_stand_in.wire import ServerError, Wire


def install(postgres_url):
    """Make a PostgreSQL database fit to be a stand-in's storage."""
    with psycopg.connect(postgres_url) as connection:
        connection.execute(Path(__file__).with_name("catalog.sql").read_text())


class StandIn:
    user, database = "dbadmin", "vdb"

    def __init__(self, postgres_url, *, password="", tls=None, session=Session):
        self.postgres_url, self.password, self._tls, self._session = postgres_url, password, tls, session
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"vertica://{self.user}@127.0.0.1:{self.port}/{self.database}"
        self.log = []  # Every statement, as it was sent.
        self.sessions = []
        self.resource_pools = {"general"}
        self._hooks = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self._listener, *(session.wire.socket for session in self.sessions)]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def before(self, pattern, action, times=1):
        """Call `action` with the session, before the next statements that match."""
        self._hooks += [(pattern, action)] * times

    def fail(self, pattern, state, times=1):
        def refuse(_):
            raise ServerError(state, "The test asked for this failure", "ROLLBACK")

        self.before(pattern, refuse, times)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(Wire(client),), daemon=True).start()

    def _serve(self, wire):
        with suppress(EOFError, OSError, psycopg.OperationalError), closing(wire):
            settings = wire.greet(self._tls)
            if not wire.knows(self.password) or settings["user"] != self.user:
                wire.send_error(ServerError("28000", "Invalid username or password", "FATAL"))
            elif settings.get("database", "") not in ("", self.database):
                wire.send_error(ServerError("3D000", f'Database "{settings["database"]}" does not exist', "FATAL"))
            else:
                with closing(self._session(self, wire, settings)) as session:
                    self.sessions.append(session)
                    wire.welcome(session.autocommit)
                    while self._answer(session):
                        pass
            wire.flush()

    def _answer(self, session):
        session.wire.send(b"Z", b"T" if session.in_transaction else b"I")
        kind, body = session.wire.receive()
        if kind != b"Q":
            return False
        text = body[:-1].decode()
        self.log.append(text)
        try:
            if hook := next((each for each in self._hooks if re.search(each[0], text)), None):
                self._hooks.remove(hook)
                hook[1](session)
            for statement in statements(text):
                session.run(statement)
                session.wire.send(b"C", f"{statement.text.split()[0]}\0".encode())
        except ServerError as error:
            if error.severity == "ROLLBACK":
                session.end("ROLLBACK")
            session.wire.send_error(error)
        return True
