"""The places of values inside nested records, and the choices of a flattening."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from transforms.errors import UsageError
from transforms.names import distinct

Path = tuple[str, ...]


def parse_path(text: str | None) -> Path:
    r"""Reads `a.b`. A dot inside a key is written `\.`."""
    return tuple(re.sub(r"\\(.)", r"\1", key) for key in re.findall(r"(?:\\.|[^.])+", text or ""))


def dotted(path: Path) -> str:
    """Different paths give different texts, which a sink folds as it folds their flattened names."""
    return ".".join(key.replace("\\", "\\\\").replace(".", "\\.").replace("\0", "\\ ") for key in path)


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


class FlatName(str):
    """A key of a flattened row. It remembers its path, since two paths can flatten to one name."""

    path: Path

    @classmethod
    def of(cls, name: str, path: Path) -> str:
        if path == (name,):
            return name
        flat = cls(name)
        flat.path = path
        return flat


@dataclass(frozen=True)
class Flattening:
    """Its paths start at the top of the record, and so include `root`."""

    separator: str = "_"
    max_depth: int | None = None  # Levels of objects that are opened below the record's own.
    root: Path = ()
    fields: tuple[Path, ...] = ()
    explode: tuple[Path, ...] = ()
    closed: tuple[Path, ...] = ()  # Objects that stay whole.

    @classmethod
    def checked(
        cls,
        separator: str,
        max_depth: int | None,
        root: str | None,
        fields: str | Sequence[str],
        explode: str | Sequence[str],
        keep: str | Sequence[str],
    ) -> Self:
        if not separator or any(char.isalnum() for char in separator):
            raise UsageError(f"The separator is made of marks, such as _ or . or __, not {separator!r}.")
        if (max_depth or 0) < 0:
            raise UsageError("max_depth cannot be negative.")
        paths = (tuple(map(parse_path, [each] if isinstance(each, str) else each)) for each in (fields, explode, keep))
        return cls(separator, max_depth, (), *paths).below(parse_path(root))

    def below(self, outer: Path) -> Self:
        """The same choices, for records that stand at `outer`."""
        moved = (tuple(outer + path for path in paths) for paths in (self.fields, self.explode, self.closed))
        return type(self)(self.separator, self.max_depth, outer + self.root, *moved)

    def inside(self) -> Self:
        """The same choices, for the value at the root's first key."""
        moved = (tuple(path[1:] for path in paths) for paths in (self.fields, self.explode, self.closed))
        return type(self)(self.separator, self.max_depth, self.root[1:], *moved)

    def opens(self, path: Path) -> bool:
        """Whether an object here gives way to its members."""
        if is_within(self.root, path):
            return True
        if not self.keeps(path) or path in self.closed:
            return False
        leads_on = any(is_within(other, path) and other != path for other in self.fields + self.explode)
        return leads_on or self.max_depth is None or len(path) - len(self.root) <= self.max_depth

    def keeps(self, path: Path) -> bool:
        chosen = not self.fields or any(is_within(path, each) or is_within(each, path) for each in self.fields)
        return chosen and is_within(path, self.root)

    def names(self, paths: Iterable[Path]) -> Sequence[str]:
        """For paths below the root, without it. Which of two alike gets a suffix depends on the paths alone."""
        return _names(tuple(paths), self.separator)


@lru_cache(maxsize=256)
def _names(paths: tuple[Path, ...], separator: str) -> Sequence[str]:
    ranked = sorted(paths, key=lambda path: (len(path), path))
    names = distinct([separator.join(path if path[0] or len(path) == 1 else path[1:]) for path in ranked])
    by_path = dict(zip(ranked, names, strict=True))
    return tuple(FlatName.of(by_path[path], path) for path in paths)
