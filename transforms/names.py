"""Turning the input's names into column names, and finding them among a table's."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count

_LONGEST_NAME_BYTES = 63
_SYSTEM_COLUMNS = {"cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"}


@lru_cache(maxsize=16_384)
def fold(name: str) -> str:
    """Lower-case a name and join its runs of letters and digits with underscores."""
    lowered = unicodedata.normalize("NFC", name.lower())
    # Combining marks count as letters: in Indic scripts and Thai they are the vowels.
    spaced = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in lowered)
    return "_".join(spaced.split())


def distinct(names: Sequence[str]) -> list[str]:
    """Give repeats the suffixes _2, _3 and so on, passing over any that another name already has."""
    taken = set(names)
    result: dict[str, None] = {}
    suffixes = defaultdict[str, Iterator[int]](lambda: count(2))
    for name in names:
        if name in result:
            name = next(suffixed for n in suffixes[name] if (suffixed := f"{name}_{n}") not in taken)
            taken.add(name)
        result[name] = None
    return list(result)


def column_names(names: Sequence[str]) -> list[str]:
    """Legal, distinct column names for the input's names, in order."""
    folded = [fold(name) or f"column_{position}" for position, name in enumerate(names, 1)]
    return [_legal(name) for name in distinct(folded)]


def by_rank(names: Iterable[str]) -> list[str]:
    """Which of two colliding keys gets the suffix must not depend on which row came first."""
    return sorted(names, key=lambda name: (name != fold(name), name.startswith("."), name))


def match_columns(names: Sequence[str], columns: Collection[str]) -> list[str | None]:
    """The column that each name stands for: the same name, or else the only one that folds alike."""
    unclaimed: dict[str, list[str]] = {}
    for column in set(columns) - set(names):
        unclaimed.setdefault(_legal(fold(column)), []).append(column)
    matches: list[str | None] = []
    for name, folded in zip(names, column_names(names), strict=True):
        alike = [name] if name in columns else unclaimed.get(folded, [])
        matches.append(alike[0] if len(alike) == 1 else None)
    return matches


def _legal(name: str) -> str:
    if name in _SYSTEM_COLUMNS:
        return name + "_"
    encoded = name.encode()
    if len(encoded) <= _LONGEST_NAME_BYTES:
        return name
    suffix = "_" + hashlib.sha256(encoded).hexdigest()[:8]
    return encoded[: _LONGEST_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
