"""Parquet files."""

from connectors import ParquetRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.runner import Runner


def source(options: Options, runner: Runner, sink: Sink) -> ParquetRead:
    return ParquetRead(options.input or [], batched=True, sink=sink, **options.pick("follow", "poll_seconds"))
