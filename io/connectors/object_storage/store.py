"""What a storage service supplies."""

from collections.abc import Iterable
from datetime import datetime
from typing import IO, NamedTuple, Protocol


class Entry(NamedTuple):
    key: str
    size: int
    modified: datetime


class Store(Protocol):
    errors: tuple[type[Exception], ...]  # What its client raises.

    def list(self, bucket: str, prefix: str) -> Iterable[Entry]: ...

    def stat(self, bucket: str, key: str) -> Entry | None:
        """Needs no right to list the bucket."""

    def read(self, bucket: str, key: str, first: int, last: int) -> bytes: ...

    def upload(self, bucket: str, key: str, content: IO[bytes]) -> None: ...

    def delete(self, bucket: str, key: str) -> None: ...
