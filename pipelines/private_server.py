"""The private server, and the bundled example that goes into it."""

import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import psycopg
from psycopg import sql

from connectors.postgres.catalog import TableName, locate
from connectors.postgres.connection import Connection, Server
from connectors.postgres.local import LocalServer, home
from pipelines.report import table_lines

EXAMPLE = Path(__file__).with_name("example_orders.csv")


def start_private_server(*, with_postgis: bool = False) -> LocalServer:
    server = LocalServer(home() / "server")
    server.start()
    if with_postgis:
        # If it is not installed, the load says so once it needs it.
        with _connected(server) as connection, suppress(psycopg.Error):
            connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
    return server


def drop_example() -> None:
    with _connected(start_private_server()) as connection:
        connection.execute(f"DROP TABLE IF EXISTS {EXAMPLE.stem}")


def local_lines(server: LocalServer, table: str) -> Iterator[str]:
    """The first rows of a table on the private server, and how to go on from here."""
    with _connected(server) as connection:
        query = sql.SQL("SELECT * FROM {} LIMIT 5").format(locate(connection, TableName.parse(table)).name.sql)
        cursor = connection.execute(query)
        names, result = [column.name for column in cursor.description or []], cursor.pgresult
        assert result is not None
        # As the server spells them, since Python has no infinite date.
        rows = [
            {
                name: None if (cell := result.get_value(row, n)) is None else cell.decode()
                for n, name in enumerate(names)
            }
            for row in range(result.ntuples)
        ]
    yield ""
    yield from table_lines(names, rows)
    yield ""
    yield "The private server keeps running. To query it, and to stop it:"
    yield "  " + shlex.join([str(server.programs / "psql"), server.url, "-c", query.as_string()])
    yield "  " + server.stop_command


def _connected(server: LocalServer) -> closing[Connection]:
    return closing(Server.at(server.url).connect("beamload example"))
