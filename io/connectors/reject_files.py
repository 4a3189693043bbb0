"""Saving rejects. Each step writes its own shards, so that bad rows never cross a stage; publish joins them."""

import glob
import heapq
import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from connectors import files
from transforms.errors import LoadError
from transforms.rejects import Reject

EXAMPLES = 5
_MOST_BYTES_SORTED = 32 << 20
_BYTES_A_WRITE = 1 << 20  # After each, the worker waits for its turn with the interpreter.
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass
class Shard:
    path: str
    rows: int = 0
    size: int = 0
    examples: list[Reject] = field(default_factory=list)


@dataclass(frozen=True)
class RejectFile:
    path: str
    run_id: str
    is_named: bool

    @property
    def shards(self) -> str:
        """The pattern of this run's shards, in which the rejects of an input that never ends stay."""
        return f"{self.path}.{self.run_id}.*.part"

    def write_shard(self, rejects: Iterable[Reject]) -> list[Shard]:
        writer = _ShardWriter(self)
        for reject in rejects:
            writer.add(reject)
        return writer.close()

    def join(self, shards: Sequence[Shard]) -> None:
        """Write the file, in the input's order unless that would take much memory. Safe to repeat.

        A named file is written even when empty, so that an earlier load's rejects cannot pass for this one's.
        """
        if not shards and not self.is_named:
            return
        if missing := [shard for shard in shards if not files.exists(shard.path)]:
            if any(file.size >= sum(shard.size for shard in missing) for file in files.find(glob.escape(self.path))):
                return  # An earlier attempt joined them.
            raise LoadError(f"Rejected rows that a worker saved are not beside {self.path}. All workers must share it.")
        with files.explained(f"Cannot write {self.path}"), files.create(self.path) as joined:
            if sum(shard.size for shard in shards) <= _MOST_BYTES_SORTED:
                lines = [line for shard in shards for line in _lines(shard.path)]
                joined.write(b"".join(sorted(lines, key=lambda line: _position(json.loads(line)))))
            else:
                for shard in shards:
                    with files.open_stored(shard.path) as part:
                        shutil.copyfileobj(part, joined)

    def delete_shards(self, of_others: Callable[[str], bool] = lambda run_id: False) -> None:
        """Those of failed attempts too, and of the other runs that are chosen."""
        for file in files.find(glob.escape(self.path) + ".*.*.part"):
            if (run_id := file.path.split(".")[-3]) == self.run_id or of_others(run_id):
                files.delete(file.path)


class WriteShard(beam.DoFn):
    def __init__(self, file: RejectFile) -> None:
        self._file = file

    def start_bundle(self) -> None:
        self._writer = _ShardWriter(self._file)

    def process(self, reject: Any) -> None:
        self._writer.add(reject)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._writer.close())


class _ShardWriter:
    def __init__(self, file: RejectFile) -> None:
        self._shard = Shard(f"{file.path}.{file.run_id}.{uuid.uuid4().hex}.part")
        self._stream: BinaryIO | None = None
        self._unwritten = bytearray()

    def add(self, reject: Reject) -> None:
        shard = self._shard
        self._stream = self._stream or files.create(shard.path)
        line = _encode(reject).encode(errors="backslashreplace") + b"\n"
        self._unwritten += line
        if len(self._unwritten) > _BYTES_A_WRITE:
            self._write(self._stream)
        shard.rows, shard.size = shard.rows + 1, shard.size + len(line)
        if len(shard.examples) < EXAMPLES or _position(reject) < _position(shard.examples[-1]):
            shard.examples = earliest([*shard.examples, reject])

    def close(self) -> list[Shard]:
        """The shard, if it has any rows."""
        if self._stream is None:
            return []
        self._write(self._stream)
        with files.explained(f"Cannot write {self._shard.path}"):
            self._stream.close()
        return [self._shard]

    def _write(self, stream: BinaryIO) -> None:
        with files.explained(f"Cannot write {self._shard.path}"):
            stream.write(bytes(self._unwritten))
        self._unwritten.clear()


def read_rejects(path: str) -> Iterator[Reject]:
    return map(json.loads, _lines(path))


def earliest(rejects: Sequence[Reject]) -> list[Reject]:
    return heapq.nsmallest(EXAMPLES, rejects, key=_position)


def _position(reject: Reject) -> tuple[str, int]:
    return reject["source"] or "", reject["line"] or 0


def _lines(path: str) -> Iterator[bytes]:
    with files.open_stored(path) as stored:
        yield from stored
