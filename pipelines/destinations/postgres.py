"""PostgreSQL: a URL, a connection string, or the private server."""

from functools import partial

from psycopg.conninfo import make_conninfo

from connectors import PostgresWrite
from connectors.postgres.connection import parse_url
from pipelines.destinations import Output, table_name, table_options
from pipelines.options import Options
from pipelines.passwords import as_reference, by_reference
from pipelines.private_server import local_lines, start_private_server
from pipelines.runner import Runner
from pipelines.steps import makes_geometry
from transforms import Rejects


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    table = table_name(options)
    arguments = table_options(options) | options.pick("staging_schema", "password")
    if options.output == "local":
        server = start_private_server(with_postgis=options.format != "csv" or makes_geometry(options))
        return Output(
            PostgresWrite(server.url, table, rejects=rejects, **arguments), partial(local_lines, server, table)
        )
    url, reference = without_password(options.output or "", runner)
    arguments.setdefault("password", reference)
    return Output(PostgresWrite(url, table, rejects=rejects, **arguments))


def without_password(url: str, runner: Runner) -> tuple[str, str | None]:
    """The address, and a reference to the password that it held."""
    parameters = parse_url(url)
    parameters["sslpassword"] = as_reference(parameters.get("sslpassword"), runner)
    reference = by_reference(parameters.pop("password"), runner) if "password" in parameters else None
    return make_conninfo(**parameters), reference
