"""Finding what a topic's partitions hold past their positions, and fetching it. No consumer group takes part."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from numpy.typing import NDArray

from connectors import retries
from connectors.kafka.topic import Contact, Topic
from connectors.monitor import monitor
from connectors.polling import Plan, PositionsOf
from connectors.positions import Advance, partition_file
from transforms.batch import Origin
from transforms.errors import LoadError
from transforms.json.values import json_rows
from transforms.messages import Decoder
from transforms.step import Applied

PART_MESSAGES = 200_000
_BATCH_BYTES = 4 << 20
_MOST_BATCH_MESSAGES = 50_000
FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "allow.auto.create.topics": False,
}
# A part has a known end, so waiting for more at the broker would only hold up the next part.
_DEFAULTS = {
    "group.id": "beamload",
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 5,
    "queued.max.messages.kbytes": 8 << 10,
}


@dataclass(frozen=True)
class _Part:
    stream: str
    partition: int
    start: int
    end: int
    committed: Sequence[int]  # As a position has them.


@dataclass(frozen=True)
class TopicSource:
    topic: Topic
    decoder: Decoder
    commits_offsets: bool  # Whether the sink does so with the rows.

    def open(self) -> "_Reader":
        return _Reader(self)


class _Reader:
    def __init__(self, source: TopicSource) -> None:
        self._source = source
        self._name = source.topic.name
        self._count = 16  # Of the messages that make a batch.

    def plan(self, positions_of: PositionsOf, *, following: bool) -> Plan:
        try:
            identity, lows, highs = retries.retrying(_is_transient)(self._extent)
        except KafkaException as error:
            raise self._admin.explain(error.args[0]) from None
        # A topic that was deleted and made again has a new ID, and so no position.
        streams = {number: f"{self._name}/{number}/{identity}" for number in sorted(highs)}
        parts: list[_Part] = []
        advances, notes = [], []
        for (number, stream), before in zip(streams.items(), positions_of(list(streams.values())), strict=True):
            start, end, place = before["offset"] if before else lows[number], highs[number], self._label(number)
            if start > end:
                raise LoadError(f"{place} ends at offset {end}, yet was loaded up to {start}: Kafka has lost messages.")
            if start < lows[number]:
                notes.append(f"Kafka deleted offsets {start} to {lows[number] - 1} of {place} before they were read.")
            first = max(start, lows[number])
            end = min(end, first + PART_MESSAGES) if following else end
            committed = before.get("committed", []) if before else []
            count = -((first - end) // PART_MESSAGES)  # Parts of one size keep the workers equally busy.
            cuts = [first + (end - first) * step // max(1, count) for step in range(count + 1)]
            parts += [_Part(stream, number, *span, committed) for span in pairwise(cuts)]
            if end > start:
                advances.append(Advance(stream, before, {"offset": end}))
        return Plan(parts, advances, notes, has_more=any(part.end < highs[part.partition] for part in parts))

    def read(self, part: _Part) -> Iterator[Applied]:
        file = partition_file(part.stream) if self._source.commits_offsets else None
        for messages, offsets in self._fetch(part):
            values = pa.array(list(map(Message.value, messages)), pa.binary())
            self._count = max(
                1, min(_MOST_BATCH_MESSAGES, 16 * self._count, len(values) * _BATCH_BYTES // values.nbytes)
            )
            keys = pa.array(list(map(Message.key, messages)), pa.binary()) if self._source.decoder.key_column else None
            is_new = np.searchsorted(part.committed, offsets, "right") % 2 == 0
            wanted = is_new & values.is_valid().to_numpy(zero_copy_only=False)
            if not wanted.all():
                values, offsets = values.filter(wanted), offsets[wanted]
                keys = None if keys is None else keys.filter(wanted)
            if tombstones := int(is_new.sum() - wanted.sum()):
                yield Applied(tombstones, pa.record_batch({}), skipped=tombstones)
            origin = Origin(self._label(part.partition), file, 0, 0, has_header=False)
            yield from self._source.decoder.decode(values, keys, pa.array(offsets), origin)

    def rows(self, batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
        return json_rows(batch)

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.client.close()

    @cached_property
    def _admin(self) -> Contact:
        return Contact(self._source.topic, AdminClient, {}, {"allow.auto.create.topics": False})

    @cached_property
    def _consumer(self) -> Contact:
        return Contact(self._source.topic, Consumer, _DEFAULTS, FIXED)

    def _label(self, partition: int) -> str:
        return f"{self._name} partition {partition}"

    def _extent(self) -> tuple[str, dict[int, int], dict[int, int]]:
        """The topic's ID, and by partition the first offset and the one before which all transactions have ended."""
        admin, numbers = self._admin.client, self._admin.partitions()

        def offsets(which: Any) -> dict[int, int]:
            asked = {TopicPartition(self._name, number): which for number in numbers}
            answers = admin.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=10)
            return {partition.partition: answer.result().offset for partition, answer in answers.items()}

        described = admin.describe_topics(TopicCollection([self._name]), request_timeout=10)[self._name].result()
        ends = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
        return str(described.topic_id), offsets(ends[0]), offsets(ends[1])

    def _fetch(self, part: _Part) -> Iterator[tuple[list[Message], NDArray[np.int64]]]:
        """Compaction and transactions leave gaps, so the last offset may never come. The partition's end then does."""
        consumer, reached, progressed = self._consumer.client, part.start, time.monotonic()
        consumer.assign([TopicPartition(self._name, part.partition, part.start)])
        while reached < part.end:
            monitor.check()
            messages: list[Message] = consumer.consume(min(self._count, part.end - reached), 0.2)
            if any(map(Message.error, messages)):
                reached = max([reached, *map(self._end_in, filter(Message.error, messages))])
                messages = [each for each in messages if not each.error()]
            if messages:
                offsets, progressed = _offsets(messages), time.monotonic()
                reached, inside = max(reached, int(offsets[-1]) + 1), int(np.searchsorted(offsets, part.end))
                if inside:
                    yield messages[:inside], offsets[:inside]
                    progressed = time.monotonic()
            elif time.monotonic() > progressed + retries.PATIENCE_SECONDS:
                raise self._consumer.explain(KafkaError(KafkaError._TIMED_OUT))
        consumer.unassign()

    def _end_in(self, event: Message) -> int:
        error = event.error()
        assert error is not None
        if error.code() != KafkaError._PARTITION_EOF:
            raise self._consumer.explain(error)
        return event.offset() or 0


def _offsets(messages: list[Message]) -> NDArray[np.int64]:
    first, last = messages[0].offset() or 0, messages[-1].offset() or 0
    if last - first + 1 == len(messages):
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, messages), np.int64)


def _is_transient(error: BaseException) -> bool:
    """A partition has no leader for a moment after it is created, and while a broker restarts."""
    return isinstance(error, KafkaException) and "AUTH" not in error.args[0].name()
