"""What the user has said about the files."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from transforms.errors import UsageError


@dataclass(frozen=True)
class CsvOptions:
    delimiter: str | None
    encoding: str
    skip_rows: int | None
    null: tuple[str, ...]
    chunk_bytes: int

    @classmethod
    def checked(
        cls, delimiter: str | None, encoding: str, skip_rows: int | None, null: str | Sequence[str], chunk_bytes: int
    ) -> Self:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if delimiter is not None and not is_delimiter(delimiter):
            raise UsageError(f"The delimiter is one ASCII character or the word tab, not {delimiter!r}.")
        try:
            "".encode(encoding)
        except LookupError:
            raise UsageError(f"Unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None
        if (skip_rows or 0) < 0 or chunk_bytes < 1:
            raise UsageError("skip_rows cannot be negative, and chunk_bytes must be at least 1.")
        # A byte order mark is always skipped, so naming it need not cost the splitting of files.
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        return cls(delimiter, encoding, skip_rows, (null,) if isinstance(null, str) else tuple(null), chunk_bytes)


def is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'
