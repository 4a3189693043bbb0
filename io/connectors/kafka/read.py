"""The KafkaRead transform."""

from collections.abc import Mapping
from typing import Any

from connectors.kafka.consuming import FIXED, TopicSource
from connectors.kafka.topic import Topic
from connectors.polling import PolledRead
from connectors.secrets import SecretReference
from connectors.sink import Sink
from transforms.errors import UsageError
from transforms.flatten import FlattenRecords
from transforms.messages import Decoder
from transforms.rejects import Rejects


class KafkaRead(PolledRead):
    """Reads a topic's JSON messages, plain or in Kafka Connect's envelope, up to its present end or for ever.

    ::

        write = PostgresWrite(url, "orders", commit="chunk", rejects=Rejects(limit="100%"))
        p | KafkaRead("kafka://host:9092/orders", follow=True, batched=True, sink=write) | write

    A `PostgresWrite` given as `sink` commits the offsets with the rows, so each message is loaded exactly once,
    however the job ends. With `follow` that needs `batched`. Any other sink gets each at least once, from `positions`.
    A message that cannot be read is a reject, whose `line` is its offset. Aborted transactions are left out.

    Args:
        url: `kafka://host:9092/topic`, with commas between several brokers. `user@` before them means SASL over TLS.
        table: The topic, unless the URL names it.
        key_column: A column to add, with each message's key as text.
        flatten: How nested objects become columns. Without it they stay JSON.
        positions: The folder that remembers how far `sink` has been given the messages, if it cannot itself.
            With neither, each job starts at the oldest message.
        follow: Look for more every `poll_seconds`, for ever.
        batched: Yield `pyarrow.RecordBatch`es instead of dicts.
        kafka_settings: librdkafka's settings, such as `ssl.ca.location`. They may also follow a `?` in the URL.
        password: SASL's, as `env:NAME`, `file:PATH` or a `beam.Secret`. Secrets among the settings are given alike.
        rejects: Where bad messages go. By default those of `sink`.
        sink: The one sink that these messages feed.
    """

    def __init__(
        self,
        url: str,
        table: str | None = None,
        *,
        key_column: str | None = None,
        flatten: FlattenRecords | None = None,
        positions: str | None = None,
        follow: bool = False,
        poll_seconds: float = 1,
        batched: bool = False,
        kafka_settings: Mapping[str, Any] | None = None,
        password: SecretReference | None = None,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        self._topic = Topic.at(url, table, password, kafka_settings)
        self._topic.check_leaves(FIXED)
        ledger = sink.offset_ledger() if sink else None
        if ledger and positions:
            raise UsageError("This sink commits the offsets with the rows, so it needs no --positions.")
        decoder = Decoder(flatten.flattening if flatten else None, key_column)
        source = TopicSource(self._topic, decoder, commits_offsets=ledger is not None)
        super().__init__(source, ledger or positions, follow, poll_seconds, batched, rejects, sink)

    def display_data(self) -> dict[str, Any]:
        return {"server": self._topic.servers, "table": self._topic.name}
