"""Finding, reading and writing files on any of Beam's file systems."""

import glob
import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from connectors import object_storage
from transforms.batch import FileVersion
from transforms.errors import LoadError

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
GROWING = "crc32 so far: "  # Starts the digest of a file that is followed, whose size is how far it was read.


@dataclass(frozen=True, order=True)
class InputFile:
    path: str
    size: int
    modified: float
    digest: str | None = field(default=None, compare=False)

    @property
    def codec(self) -> str | None:
        return _CODECS.get(os.path.splitext(self.path)[1].lower())

    @property
    def version(self) -> FileVersion:
        return FileVersion(
            self.path if "://" in self.path else os.path.abspath(self.path), self.size, self.modified, self.digest
        )

    def with_digest(self) -> "InputFile":
        digest = hashlib.sha256()
        with explained(f"Cannot read {self.path}"), open_stored(self.path) as stored:
            while data := stored.read(1 << 20):
                digest.update(data)
        return replace(self, digest=digest.hexdigest())

    def check_unchanged(self) -> None:
        if find(glob.escape(self.path)) != [self]:
            raise LoadError(f"{self.path} changed while it was being read. Load it when it is complete.")


def is_growing(version: FileVersion) -> bool:
    return (version.digest or "").startswith(GROWING)


def has_only_grown(version: FileVersion) -> bool:
    """Whether a followed file still starts with what was read of it."""
    path, checksum, left = version.path.rpartition("#")[0], 0, version.size
    with explained(f"Cannot read {path}"), open_stored(path) as stored:
        while left and (data := stored.read(min(left, 1 << 20))):
            checksum, left = zlib.crc32(data, checksum), left - len(data)
    return version.digest == f"{GROWING}{checksum}"


def match_files(patterns: Sequence[str]) -> list[InputFile]:
    """The files of all patterns, each once, ordered by path. Every pattern must match something."""
    files: dict[str, InputFile] = {}
    for pattern in patterns:
        with explained(f"Cannot list {pattern}"):
            found = find(pattern)
        if not found:
            raise LoadError(f"No file matches {pattern}. Check the path, and put a pattern in quotes.")
        for file in found:
            files.setdefault(file.version.path, file)
    return sorted(files.values())


def find(pattern: str) -> list[InputFile]:
    if "://" in pattern:
        in_storage = object_storage.holds(pattern)
        found = object_storage.find(pattern) if in_storage else FileSystems.match([pattern])[0].metadata_list
        return [InputFile(file.path, file.size_in_bytes, file.last_updated_in_seconds) for file in found]
    # Beam's own matching walks every folder below the pattern, and trips over brackets in a real name.
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        raise LoadError(f"{pattern} is a folder. Name its files, as in '{os.path.join(pattern, '*.csv')}'.")
    folder, name = os.path.split(pattern)
    if os.path.exists(pattern):
        paths = [pattern]
    else:
        paths = glob.glob(os.path.join(glob.escape(folder), name) if os.path.isdir(folder) else pattern, recursive=True)
    files = []
    for path in paths:
        if os.path.isfile(path):
            files.append(InputFile(path, os.path.getsize(path), os.path.getmtime(path)))
        elif os.path.exists(path) and not os.path.isdir(path):
            raise LoadError(f"{path} is not a regular file, so it cannot be read in parts. Save it to a file first.")
        elif not os.path.exists(path):
            raise LoadError(f"{path} is a link to a file that does not exist.")
    return files


@dataclass(frozen=True)
class OpenFile:
    content: BinaryIO  # Decompressed, in UTF-8.
    stored: BinaryIO  # Its position tells how much of the file has been read.


@contextmanager
def open_input(file: InputFile, encoding: str = "utf-8") -> Iterator[OpenFile]:
    """`content` can seek only if the file is stored as plain UTF-8."""
    with explained(f"Cannot read {file.path}"), open_stored(file.path) as stored:
        content = stored
        if file.codec or encoding != "utf-8":
            # Unlike Beam's, Arrow's decompression notices a truncated file.
            content = pa.input_stream(pa.PythonFile(stored, "r"), compression=file.codec)
            content = pa.transcoding_input_stream(content, encoding, "utf-8")
        try:
            yield OpenFile(content, stored)
        except UnicodeError as error:
            raise LoadError(
                f"{file.path} is not {encoding} text ({error}). Name its encoding with --encoding."
            ) from None


def open_stored(path: str) -> BinaryIO:
    if object_storage.holds(path):
        return object_storage.open_object(path)
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def create(path: str) -> BinaryIO:
    """Open a file for writing, making its folder if need be."""
    if object_storage.holds(path):
        return object_storage.create(path)
    with explained(f"Cannot write {path}"):
        return FileSystems.create(
            path if "://" in path else os.path.abspath(path), "application/json", CompressionTypes.UNCOMPRESSED
        )


def exists(path: str) -> bool:
    with explained(f"Cannot look for {path}"):
        return bool(object_storage.find(glob.escape(path)) if object_storage.holds(path) else FileSystems.exists(path))


def delete(path: str) -> None:
    with explained(f"Cannot delete {path}"):
        if object_storage.holds(path):
            object_storage.delete(path)
        else:
            FileSystems.delete([path])


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LoadError(f"{failure}: {error.strerror or error}.") from None
    except ValueError as error:
        if "filesystem" not in str(error):
            raise
        raise LoadError(f"{failure}: {error}") from None
