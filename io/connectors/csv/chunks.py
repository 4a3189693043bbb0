"""Cutting a file into chunks that workers read on their own, and reading one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import BinaryIO

from connectors.csv.header import Header, read_header
from connectors.csv.options import CsvOptions
from connectors.csv.parse import BlockParser, Parsed, is_blank
from connectors.csv.records import MOST_RECORD_BYTES, RecordTooLongError, blocks, count_lines, last_record_end
from connectors.file_read import Chunk
from connectors.files import InputFile, OpenFile, open_input
from connectors.monitor import monitor
from transforms.batch import LINE, FileVersion
from transforms.errors import LoadError

_BLOCK_BYTES = 4 << 20
_MANY_COLUMNS = 100
_one_search = threading.Lock()


@dataclass(frozen=True)
class Records(Chunk):
    """A run of whole records."""

    header: Header
    start: int
    size: int | None  # None reaches to the end of a file that can only be read from its start.
    first_line: int

    @property
    def is_last(self) -> bool:
        return self.size is None or self.start + self.size == self.file.size


def plan_chunks(file: InputFile, options: CsvOptions) -> Iterator[Records]:
    """A file with a header has at least one chunk. A large one is skimmed once, so that chunks know their lines."""
    header = read_header(file, options)
    if header is None:
        return
    start, first_line = header.size, header.lines + 1
    if file.codec or options.encoding != "utf-8":
        yield Records(file, header, start, None, first_line)
        return
    window = chunk_bytes = _scaled(options.chunk_bytes, header)
    if file.size - start <= window:
        yield Records(file, header, start, file.size - start, first_line)
        return
    with open_input(file) as opened:
        while file.size - start > window:
            monitor.check()
            opened.content.seek(start)
            block = opened.content.read(window)
            if size := last_record_end(block, header.separator):
                yield Records(file, header, start, size, first_line)
                start, first_line, window = start + size, first_line + count_lines(block, size), chunk_bytes
            elif window > MOST_RECORD_BYTES:
                raise _too_long(file, first_line)
            else:
                window = min(2 * window, MOST_RECORD_BYTES + 1)
    yield Records(file, header, start, file.size - start, first_line)


def read_chunk(chunk: Records, options: CsvOptions) -> Iterator[tuple[Parsed, int]]:
    """Each parsed block, with the stored bytes read for it. No rows give one empty batch, which has the columns."""
    line, position, any_read = chunk.first_line, 0 if chunk.size is None else chunk.start, False
    least_fields = partial(_least_fields, chunk.file, chunk.header, options)
    parser = BlockParser(chunk.file, chunk.header, options.null, least_fields)
    block_bytes = _scaled(_BLOCK_BYTES, chunk.header)
    with open_at(chunk.file, chunk.start, options) as opened:
        try:
            for block in blocks(opened.content, chunk.header.separator, block_bytes, chunk.size):
                chunk.file.check_unchanged()  # Before the rows leave, since they may be committed at once.
                parsed = parser.parse(block, line)
                yield parsed, opened.stored.tell() - position
                line, position, any_read = line + parsed.line_count, opened.stored.tell(), True
        except RecordTooLongError:
            raise _too_long(chunk.file, line) from None
    chunk.file.check_unchanged()
    if not any_read:
        yield parser.parse(b"", line), 0


def _scaled(size: int, header: Header) -> int:
    """Each column of a batch costs about as much as a thousand of its values."""
    return 2 * size if len(header.names) >= _MANY_COLUMNS else size


def _least_fields(file: InputFile, header: Header, options: CsvOptions) -> int:
    if options.pad_short_rows:
        return 1
    with _one_search:
        return _last_filled(file, file.version, header, options)


@lru_cache(maxsize=64)
def _last_filled(file: InputFile, _: FileVersion, header: Header, options: CsvOptions) -> int:
    """The number of the last column that has a value anywhere in the file. Its first block usually tells."""
    last = 1
    whole = Records(file, header, header.size, None, header.lines + 1)
    for parsed, _size in read_chunk(whole, replace(options, pad_short_rows=True)):
        monitor.check()
        filled = {name for name in parsed.batch.schema.names if name != LINE and not is_blank(parsed.batch[name])}
        last = max([last, *(number for number, name in enumerate(header.names, 1) if name in filled)])
        if last == len(header.names):
            break
    return last


@contextmanager
def open_at(file: InputFile, start: int, options: CsvOptions) -> Iterator[OpenFile]:
    with open_input(file, options.encoding) as opened:
        content: BinaryIO = opened.content
        if content is opened.stored:
            content.seek(start)
        else:
            content.read(start)
        yield opened


def _too_long(file: InputFile, line: int) -> LoadError:
    return LoadError(
        f"{file.path}, line {line}: the record is longer than the limit of {MOST_RECORD_BYTES >> 20} MB. "
        "Look there for a quote that is never closed."
    )
