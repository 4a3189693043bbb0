"""Sending messages, and waiting for the brokers to confirm them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from numpy.typing import NDArray

from connectors import retries
from connectors.direct import Outcome, Parcel, Prepared
from connectors.kafka.topic import Contact, Topic
from connectors.monitor import monitor
from transforms.errors import UsageError
from transforms.messages import Encoder
from transforms.rejects import Fault, Reject, rejects_of

_PARCEL_ROWS = 20_000
_PARCEL_BYTES = 16 << 20
_OVERHEAD_BYTES = 100  # What the client adds to a message before it compares it with the limit, at most.
FIXED = {
    "enable.idempotence": True,
    "acks": "all",
    "delivery.report.only.error": True,
    "queue.buffering.max.messages": 2 * _PARCEL_ROWS,
}
_DEFAULTS = {
    "compression.type": "lz4",
    "partitioner": "murmur2_random",  # A key then goes where Java's clients send it.
    "linger.ms": 100,  # Each parcel ends with a flush.
    "message.max.bytes": 1_000_000,
}

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class TopicDestination:
    topic: Topic
    encoder: Encoder

    @property
    def table(self) -> str:
        return self.topic.name

    def open(self) -> "_Sender":
        return _Sender(self.topic, self.encoder)


class _Sender:
    def __init__(self, topic: Topic, encoder: Encoder) -> None:
        self._topic = topic
        self._encoder = encoder
        self._failed: list[Message] = []
        defaults = _DEFAULTS | {"message.timeout.ms": int(1000 * retries.PATIENCE_SECONDS)}
        most_bytes = str({**defaults, **topic.settings}["message.max.bytes"])
        if not most_bytes.isdecimal():
            raise UsageError(f"The Kafka setting message.max.bytes is a number of bytes, not {most_bytes!r}.")
        self._most_bytes = int(most_bytes) - _OVERHEAD_BYTES
        self._contact = Contact(topic, Producer, defaults, FIXED | {"on_delivery": self._on_failure})
        self._contact.partitions()

    def start_bundle(self) -> None:
        pass

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        rejects: list[Reject] = []
        parcels: list[Parcel] = []
        # An envelope repeats its schema, so a whole batch of them could outgrow an Arrow array.
        for part in (batch.slice(start, _PARCEL_ROWS) for start in range(0, len(batch), _PARCEL_ROWS)):
            encoded = self._encoder.encode(part)
            faults = defaultdict(list, encoded.faults)
            sizes = pc.add(pc.binary_length(encoded.keys).fill_null(0), pc.binary_length(encoded.values)).to_numpy()
            for row in np.flatnonzero(sizes > self._most_bytes).tolist():
                reason = f"The message has {sizes[row]:,} bytes. Raise message.max.bytes, here and for the topic."
                faults[row].append(Fault(column=None, reason=reason))
            good = np.delete(np.arange(len(part)), list(faults))
            cuts = np.flatnonzero(np.diff(np.cumsum(sizes[good]) // _PARCEL_BYTES)) + 1
            deliver = partial(self._deliver, part, encoded.keys, encoded.values)
            parcels += [Parcel(len(rows), partial(deliver, rows)) for rows in np.split(good, cuts) if len(rows)]
            rejects += rejects_of(part, faults) if faults else ()
        return Prepared(parcels, rejects)

    def close(self) -> None:
        self._contact.client.purge()
        self._contact.client.close()

    def _deliver(self, batch: pa.RecordBatch, keys: pa.Array, values: pa.Array, rows: Rows) -> Outcome:
        if len(rows) < len(batch):
            keys, values = keys.take(rows), values.take(rows)
        messages = [each.view(pa.binary()).to_pylist() for each in (values, keys)]
        failed = self._send(*messages)
        errors = [error for each in failed if (error := each.error()) and error.code() != KafkaError.MSG_SIZE_TOO_LARGE]
        if errors:
            return Outcome(len(rows) - len(failed), error=str(self._contact.explain(errors[0])), in_doubt=len(failed))
        fault = [Fault(column=None, reason="The message is larger than the topic's max.message.bytes.")]
        faults = {int(rows[place]): fault for place in self._too_large(failed, *messages)}
        return Outcome(len(rows) - len(faults), list(rejects_of(batch, faults)) if faults else [])

    def _too_large(self, failed: list[Message], values: list[Any], keys: list[Any]) -> Iterator[int]:
        """A broker refuses all messages that travel together, so they are sent again in ever smaller groups."""
        pairs = Counter((each.value(), each.key()) for each in failed)
        places = []
        for place, pair in enumerate(zip(values, keys, strict=True) if failed else ()):
            if pairs[pair] > 0:
                pairs[pair] -= 1
                places.append(place)
        if len(values) == 1:
            yield from places
            return
        for half in filter(None, [places[: len(places) // 2], places[len(places) // 2 :]]):
            messages = [values[place] for place in half], [keys[place] for place in half]
            again = self._send(*messages)
            for error in filter(None, map(Message.error, again)):
                if error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise self._contact.explain(error)
            yield from (half[place] for place in self._too_large(again, *messages))

    def _send(self, values: list[Any], keys: list[Any]) -> list[Message]:
        """Returns the messages that failed. The brokers have confirmed all others."""
        producer, self._failed = self._contact.client, []
        try:
            deque(map(producer.produce, repeat(self._topic.name), values, keys), 0)
            while producer.flush(0.5):
                monitor.check()
        except KafkaException as error:
            raise self._contact.explain(error.args[0]) from None
        return self._failed

    def _on_failure(self, _: KafkaError, message: Message) -> None:
        self._failed.append(message)
