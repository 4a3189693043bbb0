"""From JSON bytes of any form to batches."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa

from connectors.json.cursor import Cursor, Structure, Texts
from connectors.json.geojson import kind_of, parse_features, srid_of
from connectors.json.lines import are_lines, read_lines
from transforms.batch import FileVersion, Origin, with_more_rejected
from transforms.errors import LoadError, quoted
from transforms.flatten import FlattenRecords
from transforms.geometry.ewkb import WGS_84
from transforms.json.records import TOP_LEVEL, as_text, parse_records
from transforms.paths import Flattening, Path, dotted, parse_path
from transforms.step import Applied

HEAD_BYTES = 256 << 10
_MOST_ROWS = 32_768  # Each may have 1,600 columns.


@dataclass(frozen=True)
class Reading:
    """What the user has said about the records."""

    records: Path = ()
    flattening: Flattening = TOP_LEVEL
    wanted: tuple[str, ...] = ()
    are_lines: bool = False  # Otherwise each file shows its form.
    as_text: str | None = None  # The column that gets each line as it stands, unparsed.

    @classmethod
    def of(cls, records: str | None, flatten: FlattenRecords | None) -> Self:
        return cls(parse_path(records), *((flatten.flattening, tuple(flatten.wanted)) if flatten else ()))


@dataclass(frozen=True)
class Form:
    """What the start of an input shows."""

    are_lines: bool
    geojson: str | None
    skipped: int  # A byte order mark.

    @classmethod
    def of(cls, head: bytes, source: str, reading: Reading) -> Self:
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:2]:
            raise LoadError(f"{source} is not UTF-8 text. It may need --encoding=utf-16.")
        text = head.removeprefix(codecs.BOM_UTF8)
        if reading.are_lines:
            return cls(True, None, len(head) - len(text))
        geojson = None if reading.records else kind_of(text)
        return cls(geojson != "FeatureCollection" and are_lines(text, source), geojson, len(head) - len(text))


@dataclass(frozen=True)
class Parser:
    reading: Reading
    source: str
    file: FileVersion | None
    are_lines: bool
    srid: int | None  # Of features.

    def parse(self, block: Texts, root: Path) -> Iterator[Applied]:
        """`root` is where the records are in each text."""
        for start in range(0, len(block.lines), _MOST_ROWS):
            texts, lines = block.texts[start : start + _MOST_ROWS], pa.array(block.lines[start : start + _MOST_ROWS])
            origin = Origin(self.source, self.file, lines[0].as_py(), 0, distinct_lines=self.are_lines)
            if self.reading.as_text:
                parsed = as_text(texts, lines, origin, self.reading.as_text)
            elif self.srid is None:
                parsed = parse_records(texts, lines, origin, self.reading.flattening.below(root))
            else:
                parsed = parse_features(texts, lines, origin, self.reading.flattening, self.srid)
            yield replace(parsed, batch=with_more_rejected(parsed.batch, len(parsed.rejects)))


def read_stream(stream: BinaryIO, source: str, reading: Reading, file: FileVersion | None = None) -> Iterator[Applied]:
    """JSON Lines, an array, an object, several of those in a row, or GeoJSON. `source` names it in messages."""
    head = stream.read(HEAD_BYTES)
    form = Form.of(head, source, reading)
    head = head[form.skipped :]
    parser = Parser(reading, source, file, form.are_lines, WGS_84 if form.geojson else None)
    if form.are_lines:
        for block in read_lines(head, stream, source):
            yield from parser.parse(block, reading.records)
        return
    cursor = Cursor(head, stream, source)
    if cursor.peek() not in (b"{", b"[", b""):
        start = quoted(head.strip().splitlines()[0].decode(errors="replace"))
        raise LoadError(f"{source}, line {cursor.line}: JSON records start with {{ or [, and this starts with {start}.")
    while cursor.peek():
        if form.geojson == "FeatureCollection":
            yield from _features(cursor, parser)
        elif cursor.peek() == b"[":
            yield from (each for block in cursor.elements() for each in parser.parse(block, reading.records))
        elif reading.records and cursor.peek() == b"{" and not _holds_several(head):
            yield from (
                each for block in _records_at(cursor, reading.records, 0, source) for each in parser.parse(block, ())
            )
        else:
            yield from (each for block in cursor.values() for each in parser.parse(block, reading.records))


def _holds_several(head: bytes) -> bool:
    structure = Structure.of(head)
    return bool(np.count_nonzero(structure.depths == 0) > 1)


def _records_at(cursor: Cursor, path: Path, depth: int, source: str) -> Iterator[Texts]:
    if depth == len(path) and cursor.peek() == b"[":
        yield from cursor.elements()
    elif cursor.peek() != b"{":
        raise LoadError(f"{source}, line {cursor.line}: {dotted(path[:depth])} holds no object. Check --records.")
    elif depth == len(path):
        line = cursor.line
        yield Texts(pa.array([cursor.value()]), np.array([line]))
    else:
        others: list[str] = []
        found = False
        for key in cursor.members():
            if key == path[depth]:
                found = True
                yield from _records_at(cursor, path, depth + 1, source)
            else:
                others += [quoted(key)] if len(others) < 20 else []
                cursor.skip_value()
        if not found:
            raise LoadError(f"{source} has no {dotted(path[: depth + 1])}. The keys there are: {', '.join(others)}.")


def _features(cursor: Cursor, parser: Parser) -> Iterator[Applied]:
    any_read = False
    for key in cursor.members():
        if key == "features" and cursor.peek() == b"[":
            any_read = True
            yield from (each for block in cursor.elements() for each in parser.parse(block, ()))
        elif key == "crs" and (srid := srid_of(cursor.value(), parser.source)) != parser.srid:
            if any_read:
                raise LoadError(
                    f"{parser.source} names its crs only after its features. "
                    f"Load it with --records=features --geometry=geometry --srid={srid}."
                )
            parser = replace(parser, srid=srid)
        elif key != "crs":
            cursor.skip_value()
    if not any_read:
        raise LoadError(f"{parser.source} is a FeatureCollection without an array of features.")
