"""Cutting JSON files into chunks that workers read on their own, and reading one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from connectors.file_read import Block, Chunk, FileFormat
from connectors.files import InputFile, open_input
from connectors.json.cursor import MOST_RECORD_BYTES, too_long
from connectors.json.geojson import WGS_84
from connectors.json.lines import count_lines, split_lines
from connectors.json.reading import HEAD_BYTES, Form, Parser, Reading, read_stream
from connectors.monitor import monitor
from transforms.batch import FileVersion
from transforms.step import Applied


@dataclass(frozen=True)
class Lines(Chunk):
    """A run of whole lines of a file in plain UTF-8."""

    start: int
    size: int
    first_line: int
    form: Form


@dataclass(frozen=True)
class JsonFormat(FileFormat):
    reading: Reading
    encoding: str
    chunk_bytes: int

    def plan(self, file: InputFile) -> Iterator[Chunk]:
        """A large file of lines is skimmed once, so that chunks know their line numbers."""
        if file.codec or self.encoding != "utf-8" or file.size <= self.chunk_bytes:
            yield Chunk(file)
            return
        with open_input(file) as opened:
            form = Form.of(opened.content.read(HEAD_BYTES), file.path, self.reading)
            if not form.are_lines:
                yield Chunk(file)
                return
            start, line = form.skipped, 1
            while file.size - start > self.chunk_bytes:
                monitor.check()
                block, size = whole_lines(opened.content, start, self.chunk_bytes, file.path, line)
                if not size:
                    break
                yield Lines(file, start, size, line, form)
                start, line = start + size, line + count_lines(block, size)
        yield Lines(file, start, file.size - start, line, form)

    def read(self, chunk: Chunk) -> Iterator[Block]:
        file, position = chunk.file, chunk.start if isinstance(chunk, Lines) else 0
        with open_input(file, self.encoding) as opened:
            if isinstance(chunk, Lines):
                opened.content.seek(chunk.start)
                parsed = self.parse_lines(
                    opened.content.read(chunk.size), chunk.first_line, chunk.form, file.path, file.version
                )
            else:
                parsed = read_stream(opened.content, file.path, self.reading, file.version)
            for each in parsed:
                file.check_unchanged()  # Before the rows leave, since they may be committed at once.
                yield Block(each, opened.stored.tell() - position)
                position = opened.stored.tell()
        file.check_unchanged()

    def parse_lines(
        self, block: bytes, line: int, form: Form, path: str, version: FileVersion | None
    ) -> Iterator[Applied]:
        parser = Parser(self.reading, path, version, True, WGS_84 if form.geojson else None)
        return parser.parse(split_lines(block, len(block), line), self.reading.records)


def whole_lines(content: BinaryIO, start: int, window: int, path: str, line: int) -> tuple[bytes, int]:
    """About `window` bytes, and how many of them are whole lines. None are if the file ends first."""
    while True:
        content.seek(start)
        block = content.read(window)
        if (size := block.rfind(b"\n") + 1) or len(block) < window:
            return block, size
        if window > MOST_RECORD_BYTES:
            raise too_long(path, line)
        window = min(2 * window, MOST_RECORD_BYTES + 1)
