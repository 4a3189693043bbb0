"""A Kafka topic."""

from connectors import KafkaRead
from connectors.sink import Sink
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from pipelines.sources.polled import only_url, polling_options, positions_for_output
from pipelines.steps import flattening
from pipelines.tuning import tune_for_messages


def source(options: Options, runner: Runner, sink: Sink) -> KafkaRead:
    tune_for_messages()
    url, password = without_url_password(only_url(options), runner)
    arguments = polling_options(options, password) | options.pick("key_column", "kafka_settings")
    if sink.offset_ledger() is None and options.mode != "replace":
        arguments["positions"] = positions_for_output(options, runner)
    return KafkaRead(url, flatten=flattening(options), sink=sink, **arguments)
