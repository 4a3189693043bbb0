"""A container in GridDB."""

from connectors import GridDbRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from pipelines.sources.polled import cursor_options, only_url, polling_options


def source(options: Options, runner: Runner, sink: Sink) -> GridDbRead:
    url, password = without_url_password(only_url(options), runner)
    table = options.pick("input_table").get("input_table") or options.pick("table").get("table")
    arguments = polling_options(options, password) | cursor_options(options, runner) | options.pick("verify")
    return GridDbRead(url, table, sink=sink, **arguments)
