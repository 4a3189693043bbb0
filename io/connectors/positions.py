"""How far a source has delivered each of its streams: a topic's partition, or a table that is read as it grows."""

import hashlib
import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from connectors import files
from transforms.batch import FileVersion
from transforms.errors import LoadError
from transforms.names import fold

_FORMAT = 1
_PARTITION = "partition:"

Position = dict[str, Any]


@dataclass(frozen=True)
class Advance:
    """What one read does to a stream's position, once all of its rows are delivered and its rejects saved."""

    stream: str
    before: Position | None
    after: Position


class Positions(Protocol):
    """It travels in the pipeline."""

    @property
    def commits_with_rows(self) -> bool: ...

    def read(self, streams: Sequence[str]) -> list[Position | None]: ...

    def save(self, advances: Sequence[Advance]) -> None: ...


def partition_file(stream: str) -> FileVersion:
    """To a sink that commits offsets, a partition is a file that only grows, with offsets for lines."""
    return FileVersion(_PARTITION + stream, 0, 0)


def stream_of(file: FileVersion) -> str | None:
    return file.path.removeprefix(_PARTITION) if file.path.startswith(_PARTITION) else None


@dataclass(frozen=True)
class PositionFiles:
    """One small JSON file for each stream, on any of Beam's file systems."""

    folder: str
    commits_with_rows = False

    def read(self, streams: Sequence[str]) -> list[Position | None]:
        return list(map(self._read, streams))

    def save(self, advances: Sequence[Advance]) -> None:
        for advance in advances:
            self._save(advance)

    def _read(self, stream: str) -> Position | None:
        path = self._path(stream)
        if not files.exists(path):
            return None
        try:
            with files.explained(f"Cannot read the position in {path}"), files.open_stored(path) as file:
                saved = json.load(file)
            if saved["format"] == _FORMAT:
                return dict(saved["position"])
        except (ValueError, TypeError, KeyError):
            raise LoadError(f"The position in {path} is damaged. Delete it to read from the start again.") from None
        raise LoadError(f"The position in {path} has format {saved['format']}, which needs a later Beamload.")

    def _save(self, advance: Advance) -> None:
        path = self._path(advance.stream)
        saved = {"format": _FORMAT, "stream": advance.stream, "position": advance.after}
        # An object appears whole. A local file needs a rename for that.
        draft = path if "://" in path else f"{path}.{uuid.uuid4().hex}.part"
        with files.explained(f"Cannot save the position in {path}"):
            with files.create(draft) as file:
                file.write(json.dumps(saved, indent=2).encode() + b"\n")
            if draft != path:
                os.replace(draft, path)

    def _path(self, stream: str) -> str:
        name = f"{fold(stream)[:50]}-{hashlib.sha256(stream.encode()).hexdigest()[:16]}.json"
        return f"{self.folder.rstrip('/')}/{name}"
