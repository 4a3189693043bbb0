"""The KafkaWrite transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from connectors.direct import DirectWrite
from connectors.kafka.producing import FIXED, TopicDestination
from connectors.kafka.topic import Topic
from connectors.secrets import SecretReference
from transforms.messages import DecimalFormat, Encoder, Envelope, TimePrecision
from transforms.rejects import Rejects


class KafkaWrite(DirectWrite):
    """Publishes dicts, `beam.Row`s, named tuples or Arrow batches to a topic, each row as one JSON message.

    ::

        rows | KafkaWrite("kafka://host:9092/orders", key="order_id", envelope=True)

    The producer is idempotent, so its own retries add no duplicate, and a bundle ends only once all in-sync replicas
    have its messages. A bundle or job that runs again publishes its rows again: delivery is at least once.

    Args:
        url: `kafka://host:9092/topic`, with commas between several brokers. `user@` before them means SASL over TLS.
        table: The topic, unless the URL names it.
        key: The columns of each message's key. One gives its bare text, and several an object.
        envelope: Wrap keys and values in Kafka Connect's `schema` and `payload`, with its logical types.
        key_envelope: Whether keys are wrapped, if not as values are.
        schema_name: The name of the envelope's struct.
        decimal_format: In an envelope, `base64` as Connect writes decimals, or `numeric`.
        time_precision: Connect's times hold milliseconds, and by default finer ones are rejected. `milliseconds` cuts
            them, and `microseconds` uses Debezium's types.
        kafka_settings: librdkafka's settings, such as `ssl.ca.location`. They may also follow a `?` in the URL.
        password: SASL's, as `env:NAME`, `file:PATH` or a `beam.Secret`. Secrets among the settings are given alike.
        rejects: The limit and file for bad rows, shared with the steps before this one.
        raise_on_refusal: False reports a failure in the summary's `error`, instead of failing the job.
    """

    def __init__(
        self,
        url: str,
        table: str | None = None,
        *,
        key: str | Sequence[str] = (),
        envelope: bool = False,
        key_envelope: bool | None = None,
        schema_name: str | None = None,
        decimal_format: DecimalFormat = "base64",
        time_precision: TimePrecision = "exact",
        kafka_settings: Mapping[str, Any] | None = None,
        password: SecretReference | None = None,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        self._topic = Topic.at(url, table, password, kafka_settings)
        self._topic.check_leaves(FIXED, "request.required.acks", "transactional.id", "queue.buffering.max.kbytes")
        wrapping = Envelope(schema_name, decimal_format, time_precision)
        wraps_keys = envelope if key_envelope is None else key_envelope
        encoder = Encoder(
            (key,) if isinstance(key, str) else tuple(key),
            wrapping if envelope else None,
            Envelope(None, decimal_format, time_precision) if wraps_keys else None,
        )
        super().__init__(TopicDestination(self._topic, encoder), rejects, raise_on_refusal=raise_on_refusal)

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"server": self._topic.servers}
