"""Saving rejects. Each step writes its own shards, so that bad rows never cross a stage; publish joins them."""

import glob
import heapq
import json
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.transforms.window import GlobalWindows

from connectors import files
from transforms.rejects import Reject

EXAMPLES = 5
_MOST_BYTES_SORTED = 32 << 20


@dataclass(frozen=True)
class Shard:
    path: str
    size: int
    examples: list[Reject]


@dataclass(frozen=True)
class RejectFile:
    path: str
    load_id: str

    def new_shard_path(self) -> str:
        return f"{self.path}.{self.load_id}.{uuid.uuid4().hex}.part"

    def join(self, shards: Sequence[Shard]) -> None:
        """Write the file, in the input's order unless that would take much memory. Safe to repeat."""
        if shards and not FileSystems.exists(shards[0].path) and FileSystems.exists(self.path):
            return
        with files.create(self.path) as joined:
            if sum(shard.size for shard in shards) <= _MOST_BYTES_SORTED:
                lines = [line for shard in shards for line in _lines(shard)]
                joined.write(b"".join(sorted(lines, key=lambda line: position(json.loads(line)))))
            else:
                for shard in shards:
                    with files.open_stored(shard.path) as part:
                        shutil.copyfileobj(part, joined)

    def delete_shards(self) -> None:
        """Those of failed attempts too."""
        pattern = glob.escape(f"{self.path}.{self.load_id}.") + "*.part"
        FileSystems.delete([file.path for file in files.find(pattern)])


class WriteShard(beam.DoFn):
    def __init__(self, file: RejectFile) -> None:
        self._file = file

    def start_bundle(self) -> None:
        self._path = self._file.new_shard_path()
        self._stream: BinaryIO | None = None
        self._size = 0
        self._examples: list[Reject] = []

    def process(self, reject: Any) -> None:
        self._stream = self._stream or files.create(self._path)
        line = json.dumps(reject, ensure_ascii=False, default=str).encode(errors="backslashreplace") + b"\n"
        self._stream.write(line)
        self._size += len(line)
        if len(self._examples) < EXAMPLES or position(reject) < position(self._examples[-1]):
            self._examples = earliest([*self._examples, reject])

    def finish_bundle(self) -> Iterator[Any]:
        if self._stream:
            self._stream.close()
            yield GlobalWindows.windowed_value(Shard(self._path, self._size, self._examples))


def earliest(rejects: Sequence[Reject]) -> list[Reject]:
    return heapq.nsmallest(EXAMPLES, rejects, key=position)


def position(reject: Reject) -> tuple[str, int]:
    return reject["source"] or "", reject["line"] or 0


def _lines(shard: Shard) -> list[bytes]:
    with files.open_stored(shard.path) as part:
        return part.read().splitlines(keepends=True)
