"""Parsing one block of whole records into a batch of text."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from connectors.csv.header import Header
from connectors.csv.records import Positions, Records, count_lines
from connectors.files import InputFile
from transforms.batch import Origin, file_batch
from transforms.errors import LoadError
from transforms.rejects import Reject

_MISPLACED_QUOTE = 'Text follows a closing quote. Close each quoted field, and write a quote inside one twice ("").'


@dataclass(frozen=True)
class Parsed:
    batch: pa.RecordBatch
    rejects: list[Reject]
    records: int  # Counted apart from Arrow's parse, so that the two check each other.
    skipped: int
    line_count: int


def parse_block(block: bytes, header: Header, null: Sequence[str], file: InputFile, first_line: int) -> Parsed:
    source = file.path
    _check_utf8(block, source, first_line)
    records = Records.of(block, ord(header.delimiter))
    lines = records.lines + first_line
    if records.quoting.ends_inside:
        raise LoadError(
            f"{source}, line {lines[-1]}: a quote is never closed. Close it, or check if the file is cut short."
        )
    width = len(header.names)
    lengths = records.stops - records.starts
    # In a file of one column, a blank line is how a NULL is written.
    present = (lengths > 0) | (width == 1)
    reasons = dict.fromkeys(records.with_misplaced_quotes().tolist(), _MISPLACED_QUOTE)
    # Nothing as short as the bare separators holds a value, so such a row is empty or has too few fields.
    columns = None if reasons or (present & (lengths < width) & (width > 1)).any() else _columns(block, header, null)
    empty: list[int] = []
    if columns is None:
        counts = records.field_counts()
        for record in np.flatnonzero(present & ((counts != width) | ((lengths < width) & (width > 1)))).tolist():
            if records.text(record).strip(header.delimiter + " \t"):
                reasons.setdefault(record, _ragged(int(counts[record]), width))
            else:
                empty.append(record)
    set_aside: Positions = np.array(sorted([*reasons, *empty]), np.intp)
    columns = columns or _columns(records.without(set_aside), header, null)
    kept = present.copy()
    kept[set_aside] = False
    if columns is None or len(columns[0]) != np.count_nonzero(kept):
        raise LoadError(f"{source}: two parsers disagree on the rows from line {first_line} on. Please report this.")
    rejects = [
        Reject(source=source, line=int(lines[record]), column=None, reason=reason, record=records.text(record))
        for record, reason in sorted(reasons.items())
    ]
    batch = file_batch(
        header.names, columns, Origin(source, file.version, first_line, len(rejects)), pa.array(lines[kept])
    )
    return Parsed(batch, rejects, int(np.count_nonzero(present)), len(empty), records.line_count)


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
                delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=len(header.names) > 1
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
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _ragged(found: int, width: int) -> str:
    advice = "Put quotes around values that hold the separator" if found > width else "Add the missing separators"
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
