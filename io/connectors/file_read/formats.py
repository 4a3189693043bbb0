"""What a format supplies: how to cut a file into chunks, and how to read one."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from connectors.files import InputFile
from transforms.errors import LoadError, UsageError
from transforms.step import Applied

_RUN_BYTES = 4 << 20
_MOST_FILES_A_RUN = 100
_FEWEST_RUNS = 8  # So that a few slow files still go to several workers.
_USUAL_COMPRESSION = 4


@dataclass(frozen=True)
class Chunk:
    """What one worker reads at a time. By itself, a whole file."""

    file: InputFile


@dataclass(frozen=True)
class Block:
    parsed: Applied
    size: int  # The stored bytes that were read for it.


@dataclass(frozen=True)
class Company:
    """The files that are loaded together, for a format that decides something once for them all."""

    name: str
    files: Callable[[], Sequence[InputFile]]


@dataclass(frozen=True)
class News:
    """What a followed file has for this poll."""

    chunks: Sequence[Chunk]
    position: Any  # Given to the next poll.
    has_more: bool = False


@dataclass(frozen=True)
class _Seen:
    file: InputFile
    is_read: bool


class FileFormat:
    def plan(self, file: InputFile) -> Iterator[Chunk]:
        raise NotImplementedError

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        raise NotImplementedError

    def read_all(self, chunks: Sequence[Chunk], company: Company) -> Iterator[Block]:
        """One chunk, or those of small files that are neighbours in the input, which a format may read together."""
        for chunk in chunks:
            yield from self.read(chunk, company)

    def news(self, file: InputFile, position: Any, *, skip: bool) -> News:
        """A file is read whole, once it has stayed the same between two polls. `skip` passes over what it has now."""
        if position is not None and position.is_read:
            if position.file != file:
                raise LoadError(f"{file.path} has changed since it was loaded. Put new rows in a new file.")
            return News([], position)
        is_complete = position is not None and position.file == file and file.size > 0
        return News(list(self.plan(file)) if is_complete else [], _Seen(file, is_complete or skip))

    def blocks(self, company: Company) -> Iterator[Block]:
        """All of them, in this process."""
        for run in in_runs(company.files()):
            for chunks in self.plan_run(run):
                yield from self.read_all(chunks, company)

    def plan_run(self, files: Sequence[InputFile]) -> list[list[Chunk]]:
        """What workers read at a time: all of these files, unless one has several chunks."""
        plans = [list(self.plan(file)) for file in files]
        chunks = list(chain.from_iterable(plans))
        return [chunks] if max(map(len, plans)) == 1 else [[chunk] for chunk in chunks]


def in_runs(files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """Neighbours that are too small to be worth a worker's turn each."""
    run: list[InputFile] = []
    size = 0
    for file in files:
        weight = file.size * (_USUAL_COMPRESSION if file.codec else 1)
        if run and (size + weight > _RUN_BYTES or len(run) >= min(_MOST_FILES_A_RUN, len(files) // _FEWEST_RUNS)):
            yield run
            run, size = [], 0
        run.append(file)
        size += weight
    if run:
        yield run


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise UsageError(f"Unknown encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
    # A byte order mark is always skipped, so naming it need not cost the splitting of files.
    return codecs.lookup(name).name.removesuffix("-sig")
