"""A PostgreSQL server and databases that last as long as a test needs them."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg.sql import SQL, Identifier

from connectors.monitor import monitor
from connectors.postgres.local import LocalServer

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class Server(LocalServer):
    """On a free port of the loopback address. It asks for no password, and does not wait for the disk."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self.port = free_port()
        defaults = {"listen_addresses": HOST, "port": self.port, "fsync": "off", "timezone": "UTC"}
        super().__init__(folder, defaults | settings)


def start_server(folder: Path, **settings: object) -> Server:
    server = Server(folder, **settings)
    server.start()
    return server


class Database:
    """A database's URL, and a superuser's connection that commits each statement."""

    def __init__(self, port: int, name: str) -> None:
        self.port, self.name = port, name
        self.url = self.url_for("postgres")
        self.connection = psycopg.connect(self.url, autocommit=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def url_for(self, user: str, port: int | None = None) -> str:
        return f"postgresql://{user}@{HOST}:{port or self.port}/{self.name}"

    def run(self, statement: str, *parameters: object) -> psycopg.Cursor[Any]:
        return self.connection.execute(statement, parameters or None)

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.run(query, *parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        return self.rows(query, *parameters)[0][0]

    def types(self, table: str) -> dict[str, str]:
        query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        return dict(self.rows(query, table))

    def tables(self) -> list[str]:
        """All but the load records."""
        query = "SELECT tablename FROM pg_tables WHERE schemaname !~ '^pg_|^information_schema$' ORDER BY 1"
        return [name for (name,) in self.rows(query) if name not in ("_beamload_loads", "_beamload_chunks")]


@contextmanager
def new_database(server: Server, template: str = "template1") -> Iterator[Database]:
    name = f"test_{secrets.token_hex(4)}"
    with Database(server.port, "postgres") as admin:
        admin.connection.execute(SQL("CREATE DATABASE {} TEMPLATE {}").format(Identifier(name), Identifier(template)))
        try:
            with Database(server.port, name) as database:
                yield database
            monitor.clean_up()  # Or a load that failed would look for this database when the process ends.
        finally:
            admin.run(f"DROP DATABASE {name} WITH (FORCE)")
