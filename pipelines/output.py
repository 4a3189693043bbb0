"""Working out the server and the table that the options mean."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from psycopg import sql
from psycopg.conninfo import make_conninfo

from connectors.postgres.catalog import TableName, locate
from connectors.postgres.connection import Server, parse_url
from connectors.postgres.local import LocalServer, home
from pipelines.options import Options
from pipelines.report import table_lines
from transforms.errors import UsageError
from transforms.names import fold

EXAMPLE = Path(__file__).with_name("example_orders.csv")
_PASSWORD_VARIABLE = "BEAMLOAD_OUTPUT_PASSWORD"


@dataclass(frozen=True)
class Output:
    url: str
    table: str
    password: str | None
    local: LocalServer | None = None


def choose_output(options: Options, *, workers_share_process: bool) -> Output:
    """Starts the private server if that is what is meant."""
    patterns = options.input or [str(EXAMPLE)]
    table = options.table or fold(re.split(r"[.*?\[]", os.path.basename(patterns[0]))[0])
    if not table or (len(patterns) > 1 and not options.table):
        raise UsageError("Name the table with --table.")
    if options.input is None and options.output not in (None, "local"):
        raise UsageError("Name the files to load with --input.")
    if options.output == "local" or options.input is None:
        server = LocalServer(home() / "server")
        server.start()
        if options.input is None and options.table is None and not options.preview:
            with closing(Server.at(server.url).connect("beamload example")) as connection:
                connection.execute("DROP TABLE IF EXISTS example_orders")
        return Output(server.url, table, None, server)
    parameters, password = parse_url(options.output or ""), options.password
    if {"password", "sslpassword"} & set(parameters) and not workers_share_process:
        raise UsageError(
            "Workers run elsewhere, so take the password out of the URL and give --password=env:NAME or file:PATH."
        )
    if "password" in parameters:
        os.environ[_PASSWORD_VARIABLE] = parameters.pop("password")
        password = password or f"env:{_PASSWORD_VARIABLE}"
    return Output(make_conninfo(**parameters), table, password)


def local_lines(server: LocalServer, table: str) -> Iterator[str]:
    """The first rows of a table on the private server, and how to go on from here."""
    with closing(Server.at(server.url).connect("beamload example")) as connection:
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
