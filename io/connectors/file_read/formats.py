"""What a format supplies: how to cut a file into chunks, and how to read one."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from connectors.files import InputFile
from transforms.errors import LoadError, UsageError
from transforms.step import Applied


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
        for file in company.files():
            for chunk in self.plan(file):
                yield from self.read(chunk, company)


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise UsageError(f"Unknown encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
    # A byte order mark is always skipped, so naming it need not cost the splitting of files.
    return codecs.lookup(name).name.removesuffix("-sig")
