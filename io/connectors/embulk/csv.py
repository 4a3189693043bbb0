"""Reading a CSV file by the options of Embulk's parser."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from connectors.csv.header import Header
from connectors.csv.parse import BlockParser
from connectors.csv.records import MOST_RECORD_BYTES, Separator, count_lines, last_record_end
from connectors.embulk.dialect import LINE_END, Dialect
from connectors.file_read import Block, Chunk, Company, FileFormat
from connectors.files import InputFile, open_input
from transforms.batch import Origin, file_batch, lines_of, origin_of
from transforms.cast.parser import keep
from transforms.errors import LoadError
from transforms.rejects import Reject
from transforms.step import Applied
from transforms.text_buffers import text_bytes

BLOCK_BYTES = 4 << 20
_LINE_END = re.compile(LINE_END.encode())


@dataclass(frozen=True)
class EmbulkCsv(FileFormat):
    """As in Embulk, one worker reads each file. Blocks that are plain, standard CSV go to Arrow's parser."""

    names: tuple[str, ...]
    dialect: Dialect
    encoding: str
    skip_header_lines: int
    null_string: str | None
    newline: str  # What a line break inside quotes becomes.
    allow_optional_columns: bool
    allow_extra_columns: bool

    def plan(self, file: InputFile) -> Iterator[Chunk]:
        yield Chunk(file)

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        file, position = chunk.file, 0
        with open_input(file, self.encoding) as opened:
            for parsed in self._blocks(file, opened.content):
                yield Block(replace(parsed, batch=self._finished(parsed.batch)), opened.stored.tell() - position)
                position = opened.stored.tell()
        file.check_unchanged()

    def _blocks(self, file: InputFile, content: BinaryIO) -> Iterator[Applied]:
        pending = content.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        ahead, line, is_all = content.read(BLOCK_BYTES), 1, False
        while not is_all:
            pending, ahead = pending + ahead, content.read(BLOCK_BYTES)
            is_all = not ahead
            # A last CR may be half of a CRLF.
            whole = len(pending) if is_all else max(pending.rfind(b"\n"), pending.rfind(b"\r", 0, -1)) + 1
            start = 0
            while line <= self.skip_header_lines and (end := _LINE_END.search(pending, start, whole)):
                start, line = end.end(), line + 1
            block = pending[start:whole] if line > self.skip_header_lines else b""
            parsed, size = self._in_bulk(file, block, line, is_all) or self._by_record(file, block, line, is_all)
            yield parsed
            pending, line = pending[start + size :], line + count_lines(block, size)
            if len(pending) > MOST_RECORD_BYTES:
                raise LoadError(f"{file.path}, line {line}: the record is longer than {MOST_RECORD_BYTES >> 20} MB.")

    def _in_bulk(self, file: InputFile, block: bytes, line: int, is_all: bool) -> tuple[Applied, int] | None:
        """None if anything in the block is out of the ordinary."""
        if not block or len(self.names) == 1 or not self.dialect.is_standard_in(block):
            return None
        separator = Separator(self.dialect.delimiter)
        size = len(block) if is_all else last_record_end(block, separator)
        header = Header(self.names, 0, separator, False, 0, 0, ())
        try:
            parsed = BlockParser(file, header, (), lambda: len(self.names)).parse(block[:size], line)
        except LoadError:
            return None
        longest = max(pc.max(pc.binary_length(parsed.batch[name])).as_py() or 0 for name in self.names)
        if not size or parsed.records != len(parsed.batch) or longest > self.dialect.max_quoted_size_limit:
            return None
        return Applied(parsed.records, parsed.batch), size

    def _by_record(self, file: InputFile, block: bytes, first_line: int, is_all: bool) -> tuple[Applied, int]:
        try:
            text = block.decode()
        except UnicodeDecodeError as error:
            place = f"{file.path}, line {first_line + count_lines(block, error.start)}"
            raise LoadError(f"{place}: the text is not UTF-8. Set the parser's charset.") from None
        rows, lines, rejects = [], [], []
        width, line, used = len(self.names), first_line, 0
        for record in self.dialect.records(text, is_all=is_all):
            fields = record.fields
            if problem := record.problem or (fields and self._ragged(len(fields))):
                written = record.text.rstrip("\r\n")
                rejects.append(Reject(source=file.path, line=line, column=None, reason=problem, record=written))
            elif fields:
                rows.append(fields[:width] + [self.null_string] * (width - len(fields)))
                lines.append(line)
            line, used = line + len(re.findall(LINE_END, record.text)), used + len(record.text)
        columns = [pa.array([row[position] for row in rows], pa.string()) for position in range(width)]
        origin = Origin(file.path, file.version, first_line, len(rejects))
        batch = file_batch(self.names, columns, origin, pa.array(lines, pa.int64()))
        return Applied(len(rows) + len(rejects), batch, rejects), len(text[:used].encode())

    def _ragged(self, found: int) -> str | None:
        width = len(self.names)
        if found == width or (self.allow_optional_columns if found < width else self.allow_extra_columns):
            return None
        option = "allow_optional_columns" if found < width else "allow_extra_columns"
        return f"The row has {found} field{'s' * (found != 1)}, but there are {width} columns. Fix it, or set {option}."

    def _finished(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = []
        for name in self.names:
            text = batch[name]
            if text_bytes(text).min(initial=255) <= ord("\r"):
                text = pc.replace_substring_regex(text, LINE_END, self.newline)
            if self.null_string is not None:  # Then only it means NULL, in quotes or not.
                text = text.fill_null("")
                text = keep(text, pc.not_equal(text, self.null_string))
            columns.append(text)
        origin = origin_of(batch)
        assert origin is not None
        return file_batch(self.names, columns, origin, lines_of(batch))
