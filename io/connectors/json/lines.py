"""JSON Lines: telling them from a document, and cutting them up."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.json.cursor import BLOCK_BYTES, MOST_RECORD_BYTES, Texts, too_long

_LINES_LOOKED_AT = 20
_NAMED_AS_LINES = re.compile(r"\.(jsonl|ndjson|geojsonl)(\.\w+)?$", re.IGNORECASE)
_LF = ord("\n")


def are_lines(head: bytes, name: str) -> bool:
    """Inside a document, an object that fills a line has a comma or a closing bracket after it."""
    lines = [line for line in map(bytes.strip, head.split(b"\n", 5 * _LINES_LOOKED_AT)) if line][:_LINES_LOOKED_AT]
    if lines and (lines[0].startswith(b"[") or b"\r" in lines[0]):
        return False
    if _NAMED_AS_LINES.search(name) and lines[:1] != [b"{"]:
        return True
    followed = pairwise([*lines, b"{"] if 1 < len(lines) < _LINES_LOOKED_AT else lines)
    return any(after[:1] not in b",]}" and is_object(line) for line, after in followed)


def is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(msgspec.json.decode(line, type=msgspec.Raw))
    except (msgspec.DecodeError, RecursionError):
        return False


def count_lines(block: bytes, size: int) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8, size) == _LF))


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


def read_lines(head: bytes, rest: BinaryIO, source: str, line: int = 1) -> Iterator[Texts]:
    pending = head
    while more := rest.read(BLOCK_BYTES):
        pending += more
        if size := pending.rfind(b"\n") + 1:
            yield split_lines(pending, size, line)
            pending, line = pending[size:], line + count_lines(pending, size)
        elif len(pending) > MOST_RECORD_BYTES:
            raise too_long(source, line)
    yield split_lines(pending, len(pending), line)


def split_lines(block: bytes, size: int, first_line: int) -> Texts:
    """The lines of the block's first `size` bytes, without the blank ones."""
    data = np.frombuffer(block, np.uint8, size)
    ends = np.flatnonzero(data == _LF) + 1
    offsets = np.concatenate([[0], ends, [size] if size and data[-1] != _LF else ends[:0]]).astype(np.int32)
    texts = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
    lines = np.arange(first_line, first_line + len(texts))
    if (data[offsets[:-1]] != ord("{")).any():
        filled = pc.binary_length(pc.ascii_ltrim(texts, " \t\r\n")).to_numpy() > 0
        texts, lines = texts.filter(filled), lines[filled]
    return Texts(texts.view(pa.binary()), lines)
