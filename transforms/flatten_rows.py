"""Flattening a user's own rows. Their values are any Python objects, which no Arrow column could give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from types import NoneType
from typing import Any

from transforms.json.syntax import MOST_DEPTH, TOO_DEEP
from transforms.paths import Flattening, Path, dotted
from transforms.rejects import Fault, Reject, reject_of
from transforms.rows import Row

_SCALARS = {str, int, float, bool, Decimal, NoneType}


@dataclass(slots=True)
class _Place:
    """What the flattening says about one path, worked out once for all rows."""

    path: Path
    below_root: Path
    is_kept: bool
    opens: bool
    explodes: bool
    members: dict[object, "_Place"] = field(default_factory=dict)


class RowFlattener:
    def __init__(self, flattening: Flattening) -> None:
        self._how = flattening
        self.found: set[str] = set()
        self._root = _Place(flattening.root, (), is_kept=True, opens=True, explodes=False)

    def flatten(self, row: Row) -> list[Row] | Reject:
        root: Any = row
        for key in self._how.root:
            root = root.get(key) if isinstance(root, Mapping) else None
        records = root if isinstance(root, list | tuple) else [root]
        try:
            if all(isinstance(each, Mapping) for each in records):
                flat = [each for record in records for each in self._filled([{}], record, self._root)]
                return [dict(zip(self._how.names(each), each.values(), strict=True)) for each in flat]
            reason = f"The record has no object at {dotted(self._how.root)}."
        except RecursionError:
            reason = TOO_DEEP
        return reject_of(dict(row), [Fault(column=None, reason=reason)])

    def _filled(self, rows: list[dict[Path, Any]], record: Row, outer: _Place) -> list[dict[Path, Any]]:
        """The rows with the record's values added. An array that explodes multiplies them."""
        if len(outer.path) >= MOST_DEPTH:
            raise RecursionError
        for key, value in record.items():
            place = (type(key) is str and outer.members.get(key)) or self._member(outer, key)
            if not place.is_kept:
                continue
            if type(value) in _SCALARS:
                for row in rows:
                    row[place.below_root] = value
            elif place.explodes and isinstance(value, list | tuple):
                options = [option for each in value for option in self._with_value([{}], each, place)]
                rows = [row | option for row in rows for option in options] or rows
            else:
                rows = self._with_value(rows, value, place)
        return rows

    def _with_value(self, rows: list[dict[Path, Any]], value: Any, place: _Place) -> list[dict[Path, Any]]:
        members = value._asdict() if hasattr(value, "_asdict") else value
        if place.opens and isinstance(members, Mapping):
            return self._filled(rows, members, place)
        for row in rows:
            row[place.below_root] = value
        return rows

    def _member(self, outer: _Place, key: object) -> _Place:
        keys = getattr(key, "path", None) or (str(key),)
        known_as = key if type(key) is str else keys
        if known_as not in outer.members:
            how, path = self._how, (*outer.path, *keys)
            place = _Place(path, path[len(how.root) :], how.keeps(path), how.opens(path), path in how.explode)
            outer.members[known_as] = place
            self.found |= {dotted(place.below_root)} if place.is_kept else set()
        return outer.members[known_as]
