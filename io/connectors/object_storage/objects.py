"""Objects as files."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any, BinaryIO

from apache_beam.io.filesystem import FileMetadata, FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from connectors.object_storage.store import Store
from transforms.errors import LoadError, UsageError

_STORES = {"s3": "s3.S3", "gs": "gcs.Gcs"}
_SMALLEST_READ_BYTES = 1 << 20


def holds(path: str) -> bool:
    return FileSystems.get_scheme(path) in _STORES


def find(pattern: str) -> list[FileMetadata]:
    scheme, bucket, key = _split(pattern)
    literal, wild = re.findall(r"(?s)((?:[^[*?]|\[[*?[]\])*)(.*)", key)[0]  # glob.escape writes * as [*].
    prefix = re.sub(r"\[(.)\]", r"\1", literal)
    with _store(scheme) as store:
        if wild or not key or key.endswith("/"):
            matches = re.compile(FileSystem.translate_pattern(key if wild else key + "*")).match
            # A key that ends in a slash only stands for a folder.
            found = [each for each in store.list(bucket, prefix) if matches(each.key) and not each.key.endswith("/")]
        else:
            found = list(filter(None, [store.stat(bucket, prefix)]))
    # In whole seconds, because some servers list times more finely than they state them for one object.
    return [
        FileMetadata(f"{scheme}://{bucket}/{each.key}", each.size, int(each.modified.timestamp())) for each in found
    ]


def open_object(path: str) -> BinaryIO:
    return io.BufferedReader(_Ranges(path), _SMALLEST_READ_BYTES)


def create(path: str) -> BinaryIO:
    """The object appears, whole, when the file is closed."""
    return io.BufferedWriter(_Upload(path))


def delete(path: str) -> None:
    scheme, bucket, key = _split(path)
    with _store(scheme) as store:
        store.delete(bucket, key)


class _Ranges(io.RawIOBase):
    """Fetches only what is asked for."""

    def __init__(self, path: str) -> None:
        self._scheme, self._bucket, self._key = _split(path)
        with _store(self._scheme) as store:
            entry = store.stat(self._bucket, self._key)
        if entry is None:
            raise FileNotFoundError("No such object")
        self._size, self._position = entry.size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._fetch(self._size)

    def _fetch(self, most: int) -> bytes:
        end = min(self._position + most, self._size)
        if end <= self._position:
            return b""
        with _store(self._scheme) as store:
            data = store.read(self._bucket, self._key, self._position, end - 1)
        if len(data) != end - self._position:
            raise OSError("The object changed while it was being read, or the server ignores ranges")
        self._position = end
        return data


class _Upload(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._path = path
        self._content = tempfile.TemporaryFile()  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._content.write(data)

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        scheme, bucket, key = _split(self._path)
        try:
            with self._content, _store(scheme) as store:
                self._content.seek(0)
                store.upload(bucket, key, self._content)
        except OSError as error:
            raise LoadError(f"Cannot write {self._path}: {error}.") from None


def _split(path: str) -> tuple[str, str, str]:
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    return scheme, bucket, key


@contextmanager
def _store(scheme: str) -> Iterator[Store]:
    store = _connect(scheme, FileSystems._pipeline_options)  # Set by each pipeline, and on each worker.
    try:
        yield store
    except store.errors as error:
        raise OSError(str(error).rstrip(".")) from None


@lru_cache(maxsize=4)
def _connect(scheme: str, options: PipelineOptions | None) -> Store:
    module, name = _STORES[scheme].split(".")
    kind = getattr(import_module(f"{__package__}.{module}"), name)
    try:
        store: Store = kind(options or PipelineOptions([]))
    except (ValueError, *kind.errors) as error:
        raise UsageError(f"The settings for {scheme}:// are wrong: {str(error).rstrip('.')}.") from None
    return store
