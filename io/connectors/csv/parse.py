"""Parsing one block of whole records into a batch of text."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from connectors.csv.header import Header
from connectors.csv.records import Positions, Records, count_lines
from connectors.files import InputFile
from transforms.batch import Origin, file_batch
from transforms.cast.parser import keep
from transforms.errors import LoadError
from transforms.rejects import Reject
from transforms.text_buffers import text_bytes

_MOST_PADDING = 32_000_000  # Fields added to one block, which would otherwise have no bound on its memory.
_MISPLACED_QUOTE = 'Text follows a closing quote. Close each quoted field, and write a quote inside one twice ("").'


@dataclass(frozen=True)
class Parsed:
    batch: pa.RecordBatch
    rejects: list[Reject]
    records: int  # Counted apart from Arrow's parse, so that the two check each other.
    skipped: int
    line_count: int
    record_lines: Positions  # Where each record starts, blank ones included.
    notes: set[str]


@dataclass(frozen=True)
class BlockParser:
    file: InputFile
    header: Header
    null: Sequence[str]
    least_fields: Callable[[], int]  # That a short row must have to be padded. Asked only if there is such a row.

    def parse(self, block: bytes, first_line: int) -> Parsed:
        source, width = self.file.path, len(self.header.names)
        _check_utf8(block, source, first_line)
        written = Records.of(block, self.header.separator)
        records = written.unspaced() if self.header.separator.spaced else written
        lines = written.lines + first_line
        if written.quoting.ends_inside:
            raise LoadError(
                f"{source}, line {lines[-1]}: a quote is never closed. Close it, or check if the file is cut short."
            )
        lengths = records.stops - records.starts
        # In a file of one column, a blank line is how a NULL is written.
        present = (lengths > 0) | (width == 1)
        reasons = dict.fromkeys(records.with_misplaced_quotes().tolist(), _MISPLACED_QUOTE)
        # Nothing as short as the bare separators holds a value, so such a row is empty or has too few fields.
        tiny = present & (lengths < width) & (width > 1)
        columns = None if reasons or tiny.any() else _columns(records.data, self.header, self.null)
        kept, notes = present.copy(), set()
        if columns is None:
            counts = records.field_counts()
            empty = records.empty_among(present & ((counts != width) | tiny))
            kept[empty] = kept[list(reasons)] = False
            if (missing := self._missing_fields(np.where(kept, counts, width), first_line)).any():
                records = records.padded(missing)
                notes.add("Short rows were padded with NULL.")
            for record in np.flatnonzero(kept & (counts + missing != width)).tolist():
                reasons[record], kept[record] = _ragged(int(counts[record]), width), False
            columns = _columns(records.without(np.flatnonzero(present & ~kept)), self.header, self.null)
        if columns is None or len(columns[0]) != np.count_nonzero(kept):
            raise LoadError(f"{source}: two parsers disagree from line {first_line} on. Please report this.")
        layout = self.header.layout
        rejects = [
            Reject(
                source=source,
                line=int(lines[record]),
                column=None,
                reason=reason,
                record=written.text(record),
                csv=layout,
            )
            for record, reason in sorted(reasons.items())
        ]
        origin = Origin(source, self.file.version, first_line, len(rejects))
        batch = file_batch(self.header.names, columns, origin, pa.array(lines[kept]))
        if unused := [name for name in self.header.names[width - self.header.unnamed :] if is_blank(batch[name])]:
            batch = batch.drop_columns(unused)
            notes.add("Empty fields past the last named column were left out.")
        count = int(np.count_nonzero(present))
        if skipped := count - len(batch) - len(rejects):
            notes.add("Rows that hold only separators were skipped.")
        return Parsed(batch, rejects, count, skipped, written.line_count, lines, notes)

    def _missing_fields(self, counts: Positions, first_line: int) -> Positions:
        missing = np.maximum(len(self.header.names) - counts, 0)
        if missing.any():
            missing[counts < self.least_fields()] = 0
        if missing.sum() > _MOST_PADDING:
            raise LoadError(
                f"{self.file.path}: the rows from line {first_line} on have far fewer fields than the header's "
                f"{len(self.header.names):,}. Check the header, and --delimiter."
            )
        return missing


def is_blank(text: pa.Array) -> bool:
    return not len(text_bytes(text))


def _columns(block: bytes, header: Header, null: Sequence[str]) -> list[pa.Array] | None:
    """None if a record has the wrong number of fields."""
    if not block:
        return [pa.array([], pa.string())] * len(header.names)
    # Arrow drops what looks like a byte order mark, though here it is part of a value.
    guard = b"\n" if block.startswith(codecs.BOM_UTF8) else b""
    # With no line end, it takes an empty last field for a quoted one if the field before it was.
    block += b"" if block.endswith((b"\n", b"\r")) else b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(guard + block),
            # One Arrow block: between two, it loses the LF of a quoted CRLF.
            pyarrow.csv.ReadOptions(
                column_names=header.names, use_threads=False, block_size=len(block) + 16, skip_rows=len(guard)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator.delimiter, newlines_in_values=True, ignore_empty_lines=len(header.names) > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(header.names, pa.string()),
                null_values=["", *null],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return [keep(text, pc.not_equal(text, "")) for text in columns] if '""' in null else columns


def _ragged(found: int, width: int) -> str:
    advice = "Put quotes around values that hold the separator"
    if found < width:
        advice = "Add the missing separators or, if it lacks only its last fields, give --pad_short_rows"
    return f"The row has {found} field{'s' * (found != 1)}, but the header has {width}. {advice}."


def _check_utf8(block: bytes, source: str, first_line: int) -> None:
    try:
        offsets = pa.py_buffer(np.array([0, len(block)], np.int32))
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(block)).validate(full=True)
    except pa.ArrowInvalid:
        # Python's decoder is slower, but says where.
        valid = block.decode(errors="surrogateescape").encode(errors="replace")
        position = np.flatnonzero(np.frombuffer(valid, np.uint8) != np.frombuffer(block, np.uint8))[0]
        raise LoadError(
            f"{source}, line {first_line + count_lines(block, position)}: the text is not UTF-8. "
            "Name the file's encoding with --encoding, such as cp1252."
        ) from None
