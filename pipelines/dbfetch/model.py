"""Reading a model: one table's fields, how a feed's records become them, and its charts."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from transforms.column_types import BOOLEAN, DATE, FLOAT, INTEGER, TEXT, TIMESTAMP, ColumnType
from transforms.errors import UsageError

_TYPES = {
    "int": INTEGER,
    "integer": INTEGER,
    "bigint": INTEGER,
    "float": FLOAT,
    "double": FLOAT,
    "datetime": TIMESTAMP,
    "date": DATE,
    "string": TEXT,
    "text": TEXT,
    "bool": BOOLEAN,
    "boolean": BOOLEAN,
}
_FLATTEN, _DATE, _INT = "Requester.format_flatten", "Requester.format_date", "int"
_KEYS = ("tablename", "options", "transformations", "fields", "timestamp", "index_plot", "title", "indexes")


@dataclass(frozen=True)
class Index:
    """One line of a chart."""

    name: str
    field: str
    label: str


@dataclass(frozen=True)
class Model:
    file: str
    table: str
    fields: Mapping[str, ColumnType]
    key: tuple[str, ...]
    delete_undef: bool
    flattened: frozenset[str]  # Each of these three holds the names of JSON keys.
    dates: frozenset[str]
    truncated: frozenset[str]
    timestamp: str | None
    combined: bool
    title: str | None
    indexes: tuple[Index, ...]


@dataclass(frozen=True)
class _Node:
    """A value of the file, which knows its place."""

    file: str
    path: tuple[str, ...]
    value: Any

    def wrong(self, problem: str) -> UsageError:
        return UsageError(f"{self.file}{', ' * bool(self.path)}{'.'.join(self.path)}: {problem}")

    def __getitem__(self, key: str) -> "_Node":
        return self.members().get(key) or _Node(self.file, (*self.path, key), None)

    def members(self, allowed: Collection[str] | None = None) -> dict[str, "_Node"]:
        if not isinstance(self.value or {}, dict):
            raise self.wrong("it must be a mapping of names to values. Check the indentation.")
        members = {key: _Node(self.file, (*self.path, key), value) for key, value in (self.value or {}).items()}
        for key, member in members.items():
            if allowed is not None and key not in allowed:
                raise member.wrong(f"this key is not supported. {_choices(key, allowed)}")
        return members

    def text(self) -> str | None:
        if not isinstance(self.value, str | None):
            raise self.wrong("it must be one value.")
        return self.value or None

    def one_of(self, choices: Collection[str], what: str) -> str:
        if (text := self.text()) is None:
            raise self.wrong(f"it is missing. The choices are: {', '.join(choices)}.")
        if text not in choices:
            raise self.wrong(f"{text!r} is not {what}. {_choices(text, choices)}")
        return text

    def flag(self) -> bool:
        word = (self.text() or "false").lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise self.wrong("it must be true or false.")
        return word in ("true", "yes", "on", "1")


def read_model(folder: str, name: str) -> Model:
    top = _load(folder, name)
    top.members(_KEYS)
    top["options"].members(["delete_undef"])
    properties = top["fields"].members()
    fields = {name: _type_of(node) for name, node in properties.items()}
    key = tuple(name for name, node in properties.items() if node["primary_key"].flag())
    if not key:
        raise top["fields"].wrong("no field has primary_key: true. Give it to those that tell one row from another.")
    if (table := top["tablename"].text()) is None:
        raise top["tablename"].wrong("it is missing. Name the table.")
    applied = _transformations(top["transformations"])
    times = [name for name in (*key, *fields) if fields[name] in (TIMESTAMP, DATE)]
    return Model(
        file=top.file,
        table=table,
        fields=fields,
        key=key,
        delete_undef=top["options"]["delete_undef"].flag(),
        flattened=applied[_FLATTEN],
        dates=applied[_DATE],
        truncated=applied[_INT],
        timestamp=top["timestamp"].one_of(times, "a datetime field")
        if top["timestamp"].value
        else next(iter(times), None),
        combined=bool(top["index_plot"].value)
        and top["index_plot"].one_of(["single", "combined"], "a plot") != "single",
        title=top["title"].text(),
        indexes=_indexes(top["indexes"], fields, key),
    )


def _load(folder: str, name: str) -> _Node:
    paths = [Path(folder, name + ending) for ending in (".yml", ".yaml")]
    path = next(filter(Path.exists, paths), paths[0])
    try:
        # All as text: YAML would read the fields `no` and `on` as truth values, and `010` as 8.
        return _Node(str(path), (), yaml.load(path.read_bytes(), yaml.BaseLoader))
    except OSError as error:
        raise UsageError(f"Cannot read the model {path}: {error.strerror}. Name the models' folder with -m.") from None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it is not UTF-8 text")
        raise UsageError(f"{path}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}.") from None


def _type_of(field: _Node) -> ColumnType:
    field.members(["type", "sz", "primary_key"])
    column_type = _TYPES[field["type"].one_of(_TYPES, "a type")]
    if (size := field["sz"].text()) is None or column_type != TEXT:
        return column_type
    if not size.isdecimal() or not int(size):
        raise field["sz"].wrong("it must be a number of characters.")
    return ColumnType.named(f"character varying({int(size)})")


def _transformations(top: _Node) -> dict[str, frozenset[str]]:
    """By transformation, the keys that have it."""
    applied: dict[str, frozenset[str]] = dict.fromkeys([_FLATTEN, _DATE, _INT], frozenset())
    for key, node in top.members().items():
        for each in node.value if isinstance(node.value, list) else [node.value]:
            applied[_Node(node.file, node.path, each).one_of(applied, "a transformation")] |= {key}
    return applied


def _indexes(top: _Node, fields: Mapping[str, ColumnType], key: Collection[str]) -> tuple[Index, ...]:
    """By default, each number that is no part of the key."""
    numbers = [name for name, column_type in fields.items() if column_type in (INTEGER, FLOAT, BOOLEAN)]
    stated = [
        Index(name, node["field"].one_of(fields, "a field"), node["label"].text() or node["title"].text() or name)
        for name, node in top.members().items()
    ]
    return tuple(stated or (Index(name, name, name) for name in numbers if name not in (*key, "location")))


def _choices(given: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(given, list(choices), 1)
    return f"Did you mean {close[0]}?" if close else f"The choices are: {', '.join(choices)}."
