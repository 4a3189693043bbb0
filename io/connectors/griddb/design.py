"""Choosing the columns of a container that is created."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from connectors.griddb.api import Container
from connectors.griddb.values import SCALARS
from transforms.arrow_values import standardize
from transforms.batch import stated_type
from transforms.column_types import Kind
from transforms.errors import LoadError, UsageError, quoted
from transforms.names import column_names, distinct, fold, match_columns

_BY_KIND = {
    Kind.BOOLEAN: "BOOL",
    Kind.INTEGER: "LONG",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "TIMESTAMP",
    Kind.TIMESTAMP: "TIMESTAMP(6)",
    Kind.TIMESTAMPTZ: "TIMESTAMP(6)",
}


def legal_names(names: Sequence[str]) -> list[str]:
    """GridDB takes only ASCII, so accents are dropped, and other letters are spelled by their code.

    Of names that then collide, the one that needed no change keeps its spelling.
    """
    plain = {name: fold(_in_ascii(name)) or f"column_{place}" for place, name in enumerate(distinct(names), 1)}
    ranked = sorted(plain, key=lambda name: (name != plain[name], name))
    legal = dict(zip(ranked, column_names([plain[name] for name in ranked]), strict=True))
    return [legal[name] for name in plain]


def match_names(names: Sequence[str], columns: Mapping[str, str]) -> list[str | None]:
    names = distinct(names)
    spelled = [name if name in columns else legal for name, legal in zip(names, legal_names(names), strict=True)]
    return match_columns(spelled, columns)


@dataclass(frozen=True)
class Design:
    key: tuple[str, ...]
    time_series: bool
    types: Mapping[str, str]

    def __post_init__(self) -> None:
        if unknown := [kind for kind in self.types.values() if kind not in SCALARS]:
            raise UsageError(f"GridDB has no type {quoted(unknown[0])}. It has: {', '.join(SCALARS)}.")

    def container(self, data: pa.RecordBatch) -> Container:
        """Text stays text, since a later batch may hold anything."""
        names = legal_names(data.schema.names)
        columns = dict(zip(names, map(_natural_type, data.schema, data.columns), strict=True))
        columns |= dict(zip(_found("--types", list(self.types), columns), self.types.values(), strict=True))
        if len(self.key) > 1:
            raise LoadError("The Web API cannot create a composite key. Create the container with SQL first.")
        if not self.key:
            if self.time_series:
                raise LoadError("A new time series needs the column of its times. Name it with --key.")
            return Container(columns, None)
        (key,) = _found("--key", self.key, columns)
        kind = "TIMESTAMP" if self.time_series else columns.pop(key)
        if kind not in ("STRING", "INTEGER", "LONG") and not kind.startswith("TIMESTAMP"):
            raise LoadError(f"A row key cannot be a {kind}, as {quoted(key)} is. Choose its type with --types.")
        return Container({key: kind} | columns | {key: kind}, key, self.time_series)

    def key_of(self, container: Container, name: str) -> list[str]:
        """The columns by which an existing container's rows overwrite each other."""
        wanted = _found("--key", self.key, container.columns)
        if container.has_composite_key:
            if len(wanted) < 2 or wanted != list(container.columns)[: len(wanted)]:
                raise LoadError(f"{name} has a composite key. Name its columns, which are the first, with --key.")
            return wanted
        if wanted not in ([], [container.key]) or self.time_series > container.is_time_series:
            kind = "time series" if container.is_time_series else "collection"
            raise LoadError(f"{name} exists as a {kind} with {container.key or 'no column'} as its row key.")
        return [container.key] if container.key else []


def _in_ascii(name: str) -> str:
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return re.sub(r"[^\x00-\x7f]", lambda char: f"u{ord(char[0]):x}", bare)


def _natural_type(field: pa.Field, values: pa.Array) -> str:
    column_type = stated_type(field) or standardize(values[:0], field.name)[1]
    exact = [kind for kind, each in SCALARS.items() if each == column_type and kind not in ("BYTE", "GEOMETRY")]
    return exact[0] if exact else _BY_KIND.get(column_type.kind, "STRING")


def _found(option: str, names: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    matches = match_names(names, columns)
    if None in matches:
        missing = quoted(names[matches.index(None)])
        raise LoadError(f"{option} names {missing}, but the columns are: {', '.join(columns)}.")
    return list(filter(None, matches))
