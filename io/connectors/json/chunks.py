"""Cutting JSON files into chunks that workers read on their own, and reading one."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from connectors.file_read import Block, Chunk, Company, FileFormat, News
from connectors.files import InputFile, open_input
from connectors.json.cursor import BLOCK_BYTES
from connectors.json.lines import count_lines, is_object, split_lines, whole_lines
from connectors.json.reading import HEAD_BYTES, Form, Parser, Reading, read_stream
from connectors.json.tail import Tail, read_on
from connectors.monitor import monitor
from transforms.batch import FileVersion
from transforms.geometry.ewkb import WGS_84
from transforms.step import Applied
from transforms.survey import SourceColumn, offer_survey, with_sources


@dataclass(frozen=True)
class Lines(Chunk):
    """A run of whole lines of a file in plain UTF-8."""

    start: int
    size: int
    first_line: int
    form: Form


@dataclass(frozen=True)
class NewLines(Chunk):
    """What was appended to a followed file. They are read at once, since the file may be rotated."""

    data: bytes
    first_line: int
    form: Form
    version: FileVersion


@dataclass(frozen=True)
class JsonFormat(FileFormat):
    reading: Reading
    encoding: str = "utf-8"
    chunk_bytes: int = BLOCK_BYTES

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

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        if isinstance(chunk, NewLines):
            parsed = self._parse_lines(chunk.data, chunk.first_line, chunk.form, chunk.file.path, chunk.version)
            yield from (Block(each, 0) for each in parsed)
            return
        offer_survey(company.name, lambda: (block.parsed.batch for block in self.blocks(company)))
        source_of = partial(SourceColumn, company.name, dates_only=True)
        file, position = chunk.file, chunk.start if isinstance(chunk, Lines) else 0
        with open_input(file, self.encoding) as opened:
            if isinstance(chunk, Lines):
                opened.content.seek(chunk.start)
                parsed = self._parse_lines(
                    opened.content.read(chunk.size), chunk.first_line, chunk.form, file.path, file.version
                )
            else:
                parsed = read_stream(opened.content, file.path, self.reading, file.version)
            for each in parsed:
                file.check_unchanged()  # Before the rows leave, since they may be committed at once.
                monitor.check()
                yield Block(replace(each, batch=with_sources(each.batch, source_of)), opened.stored.tell() - position)
                position = opened.stored.tell()
        file.check_unchanged()

    def news(self, file: InputFile, position: Any, *, skip: bool) -> News:
        tail, form = position if isinstance(position, tuple) else (Tail(), None)
        if form is None and not (file.codec or self.encoding != "utf-8" or getattr(position, "is_read", False)):
            with open_input(file) as opened:
                head = opened.content.read(HEAD_BYTES)
            form = Form.of(head, file.path, self.reading)
            one_line = (
                form.geojson != "FeatureCollection"
                and is_object(head[form.skipped :].strip())
                and b"\n" not in head.strip()
            )
            form = form if head.strip() and (form.are_lines or one_line) else None
        if form is None:
            return super().news(file, position, skip=skip)
        appended = read_on(file, tail)
        while skip and appended.data:
            appended = read_on(file, appended.after)
        data, tail = appended.data.removeprefix(codecs.BOM_UTF8), appended.after
        chunks = [NewLines(file, data, appended.first_line, form, tail.version(file))] if data else []
        return News(chunks, (tail, form), has_more=bool(data) and tail.offset < file.size)

    def _parse_lines(
        self, block: bytes, line: int, form: Form, path: str, version: FileVersion | None
    ) -> Iterator[Applied]:
        parser = Parser(self.reading, path, version, True, WGS_84 if form.geojson else None)
        return parser.parse(split_lines(block, len(block), line), self.reading.records)
