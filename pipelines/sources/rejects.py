"""A rejects file whose rows have been fixed."""

from connectors import RejectsRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.runner import Runner
from pipelines.steps import flattening


def source(options: Options, runner: Runner, sink: Sink) -> RejectsRead:
    # The file says itself how its rows were written, so the first load's options for that may stay.
    options.pick("from_rejects", "delimiter", "encoding", "skip_rows", "header", "columns")
    reading = options.pick("null", "decimal_mark", "records")
    return RejectsRead(options.input or [], flatten=flattening(options), sink=sink, **reading)
