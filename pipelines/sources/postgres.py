"""A table or query in PostgreSQL."""

from connectors import PostgresRead
from connectors.sink import Sink
from pipelines.destinations.postgres import without_password
from pipelines.options import Options
from pipelines.runner import Runner
from pipelines.sources.polled import cursor_options, only_url, polling_options
from transforms import UsageError


def source(options: Options, runner: Runner, sink: Sink) -> PostgresRead:
    url, password = without_password(only_url(options), runner)
    table = options.pick("input_table").get("input_table")
    if not options.query and not (table := table or options.pick("table").get("table")):
        raise UsageError("Name what to read with --input_table or --query.")
    arguments = polling_options(options, password) | cursor_options(options, runner)
    return PostgresRead(url, table, sink=sink, **arguments, **options.pick("query", "split_by", "timezone"))
