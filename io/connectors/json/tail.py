"""Following a file of lines as it grows, and when it is rotated."""

import os
import zlib
from dataclasses import dataclass, replace

from connectors.files import GROWING, InputFile, open_input
from connectors.json.lines import count_lines, is_object, whole_lines
from transforms.batch import FileVersion
from transforms.errors import LoadError

_WINDOW = 4 << 20


@dataclass(frozen=True)
class Tail:
    """How far a file has been read."""

    first_line: bytes = b""  # Its start. A file that has another is a new one under the old name.
    inode: int | None = None
    offset: int = 0
    line: int = 1
    checksum: int = 0
    size: int = 0  # At the last poll.

    def version(self, file: InputFile) -> FileVersion:
        """A sink's ledger knows the file by its first line, and can tell later whether it has only grown."""
        path = f"{file.version.path}#{zlib.crc32(self.first_line):08x}"
        return FileVersion(path, self.offset, 0, f"{GROWING}{self.checksum}")


@dataclass(frozen=True)
class Appended:
    data: bytes
    first_line: int
    after: Tail


def read_on(file: InputFile, tail: Tail) -> Appended:
    """The next whole lines. One with no end counts once it is a whole object and the file has stopped growing."""
    inode = _inode(file.path)
    if tail.inode not in (None, inode) and (renamed := _renamed(file.path, tail)):
        rest = read_on(renamed, replace(tail, size=renamed.size))
        if rest.data:
            return rest
    with open_input(file) as opened:
        if tail.offset and opened.content.read(len(tail.first_line)) != tail.first_line:
            tail = Tail()
        elif file.size < tail.offset:
            raise LoadError(f"{file.path} has lost lines that were loaded. Put new rows in a new file.")
        block, size = whole_lines(opened.content, tail.offset, _WINDOW, file.path, tail.line)
    if not size and tail.size == file.size and is_object(block.strip()):
        size = len(block)
    data = block[:size]
    first_line = tail.first_line or data[: data.find(b"\n", len(data) - len(data.lstrip())) % (len(data) + 1)][:4096]
    after = Tail(
        first_line,
        inode,
        tail.offset + size,
        tail.line + count_lines(data, size),
        zlib.crc32(data, tail.checksum),
        file.size,
    )
    return Appended(data, tail.line, after)


def _inode(path: str) -> int | None:
    return None if "://" in path else os.stat(path).st_ino


def _renamed(path: str, tail: Tail) -> InputFile | None:
    """The file that was under this name, if it was moved aside in its folder with lines still to read."""
    for entry in os.scandir(os.path.dirname(path) or "."):
        if entry.inode() == tail.inode and entry.is_file() and entry.stat().st_size > tail.offset:
            with open(entry.path, "rb") as content:
                if content.read(len(tail.first_line)) == tail.first_line:
                    return InputFile(entry.path, entry.stat().st_size, entry.stat().st_mtime)
    return None
