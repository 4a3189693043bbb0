"""A Kafka topic."""

import re

from connectors import KafkaWrite
from pipelines.destinations import Output, table_name
from pipelines.options import Options
from pipelines.passwords import without_url_password
from pipelines.runner import Runner
from pipelines.tuning import tune_for_messages
from transforms import Rejects


def destination(options: Options, runner: Runner, rejects: Rejects) -> Output:
    tune_for_messages()
    url, password = without_url_password(options.output or "", runner)
    arguments = options.pick("password", "key", "kafka_settings", "envelope")
    arguments.setdefault("password", password)
    if options.envelope:
        arguments |= options.pick("decimal_format", "time_precision")
    topic = None if names_topic(url) else table_name(options)
    sink = KafkaWrite(url, topic, rejects=rejects, raise_on_refusal=False, **arguments)
    return Output(sink, wants_types=lambda: True)


def names_topic(url: str) -> bool:
    return bool(re.search(r"://[^/?]*/[^?]", url))
