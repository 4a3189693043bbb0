"""JSON files."""

from connectors import JsonRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.runner import Runner
from pipelines.steps import flattening


def source(options: Options, runner: Runner, sink: Sink) -> JsonRead:
    reading = options.pick("records", "encoding", "follow", "poll_seconds")
    return JsonRead(options.input or [], batched=True, flatten=flattening(options), sink=sink, **reading)
