"""CSV files."""

from connectors import CsvRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.runner import Runner


def source(options: Options, runner: Runner, sink: Sink) -> CsvRead:
    reading = options.pick(
        "delimiter", "encoding", "skip_rows", "header", "columns", "pad_short_rows", "decimal_mark", "null"
    )
    return CsvRead(options.input or [], batched=True, sink=sink, **reading, **options.pick("follow", "poll_seconds"))
