"""What the user has said about the files."""

from dataclasses import dataclass, replace
from typing import Self

from connectors.file_read import checked_encoding
from transforms.errors import UsageError


@dataclass(frozen=True)
class CsvOptions:
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    header: int | None = None  # Its number of rows.
    columns: tuple[str, ...] = ()
    null: tuple[str, ...] = ()
    decimal_mark: str | None = None
    pad_short_rows: bool = False
    chunk_bytes: int = 4 << 20

    def checked(self) -> Self:
        delimiter = "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        if delimiter is not None and not is_delimiter(delimiter):
            raise UsageError(f"The delimiter is one ASCII character or the word tab, not {delimiter!r}.")
        if (self.skip_rows or 0) < 0 or self.chunk_bytes < 1:
            raise UsageError("skip_rows cannot be negative, and chunk_bytes must be at least 1.")
        if self.header not in (None, *range(10)):
            raise UsageError(f"--header is true, false or a number of rows up to 9, not {self.header!r}.")
        if self.columns and self.header is None:
            raise UsageError("With --columns, say whether the files have a header: --header=true or --header=false.")
        if self.decimal_mark not in (None, ".", ","):
            raise UsageError(f"--decimal_mark is a point or a comma, not {self.decimal_mark!r}.")
        return replace(self, delimiter=delimiter, encoding=checked_encoding(self.encoding))


def is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n\0'
