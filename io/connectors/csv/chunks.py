"""Cutting a file into chunks that workers read on their own, and reading one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from connectors.csv.header import Header, read_header
from connectors.csv.options import CsvOptions
from connectors.csv.parse import Parsed, parse_block
from connectors.csv.records import MOST_RECORD_BYTES, RecordTooLongError, blocks, count_lines, last_record_end
from connectors.files import InputFile, OpenFile, open_input
from connectors.monitor import monitor
from transforms.errors import LoadError

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Chunk:
    """A run of whole records."""

    file: InputFile
    header: Header
    start: int
    size: int | None  # None reaches to the end of a file that can only be read from its start.
    first_line: int


def plan_chunks(file: InputFile, options: CsvOptions) -> Iterator[Chunk]:
    """A file with a header has at least one chunk. A large one is skimmed once, so that chunks know their lines."""
    header = read_header(file, options)
    if header is None:
        return
    start, first_line = header.size, header.lines + 1
    if file.codec or options.encoding != "utf-8":
        yield Chunk(file, header, start, None, first_line)
        return
    with open_input(file) as opened:
        window = options.chunk_bytes
        while file.size - start > window:
            monitor.check()
            opened.content.seek(start)
            block = opened.content.read(window)
            if size := last_record_end(block, ord(header.delimiter)):
                yield Chunk(file, header, start, size, first_line)
                start, first_line, window = start + size, first_line + count_lines(block, size), options.chunk_bytes
            elif window > MOST_RECORD_BYTES:
                raise _too_long(file, first_line)
            else:
                window = min(2 * window, MOST_RECORD_BYTES + 1)
    yield Chunk(file, header, start, file.size - start, first_line)


def read_chunk(chunk: Chunk, options: CsvOptions) -> Iterator[tuple[Parsed, int]]:
    """Each parsed block, with the stored bytes read for it. No rows give one empty batch, which has the columns."""
    line, position, any_read = chunk.first_line, 0 if chunk.size is None else chunk.start, False
    with _open_at(chunk.file, chunk.start, options) as opened:
        try:
            for block in blocks(opened.content, ord(chunk.header.delimiter), _BLOCK_BYTES, chunk.size):
                parsed = parse_block(block, chunk.header, options.null, chunk.file, line)
                yield parsed, opened.stored.tell() - position
                line, position, any_read = line + parsed.line_count, opened.stored.tell(), True
        except RecordTooLongError:
            raise _too_long(chunk.file, line) from None
    chunk.file.check_unchanged()
    if not any_read:
        yield parse_block(b"", chunk.header, options.null, chunk.file, line), 0


@contextmanager
def _open_at(file: InputFile, start: int, options: CsvOptions) -> Iterator[OpenFile]:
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
