"""Columns whose values are calls, such as `ST_GeomFromText('POINT(1 2)', 4326)`.

The text of a call never reaches the server. It is parsed, its function must be listed, and its arguments are bound.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from connectors.postgres.connection import Connection, is_transient, server_message
from connectors.staged.shapes import ColumnRules
from transforms.batch import is_undecided, stated_type, typed_field
from transforms.cast import Cast
from transforms.column_types import TEXT, ColumnType, Kind
from transforms.errors import LoadError, UsageError, quoted
from transforms.names import fold

ALLOWED = (
    *("now", "clock_timestamp", "to_timestamp", "to_date", "gen_random_uuid", "point"),
    *("ST_GeomFromText", "ST_GeomFromEWKT", "ST_GeomFromGeoJSON", "ST_GeogFromText", "ST_GeographyFromText"),
    *("ST_PointFromText", "ST_Point", "ST_MakePoint", "ST_MakeLine", "ST_MakeEnvelope", "ST_SetSRID"),
)
_NAME = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?"
_TOKEN = re.compile(rf"\s*('(?:[^']|'')*+'|[-+]?\d*\.?\d+(?:[eE][-+]?\d{{1,3}})?|{_NAME}\s*\(|\w+|\S)", re.ASCII)
_WORDS = {"null": None, "true": True, "false": False}
_TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_MOST_TOKENS = 100
_CALLS_AT_ONCE = 500


@dataclass(frozen=True)
class Functions:
    columns: Mapping[str, bool] = field(default_factory=dict)  # By folded name, whether a listed column holds calls.
    allowed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, column_names: Sequence[str], also_allowed: Collection[str]) -> tuple[list[str], Self]:
        """Reads a list of `name:cast` and `name:function`. Also returns the names."""
        pairs = [each.rpartition(":")[::2] if ":" in each else (each, "cast") for each in column_names]
        if wrong := [how for _, how in pairs if how not in ("cast", "function")]:
            raise UsageError(f"Each of column_names is NAME:cast or NAME:function, and one ends in {wrong[0]!r}.")
        if wrong := [name for name in also_allowed if not re.fullmatch(_NAME, name, re.ASCII)]:
            raise UsageError(f"allowed_functions takes plain names, such as ST_Buffer or gis.snap, not {wrong[0]!r}.")
        allowed = frozenset(name.lower() for name in (*ALLOWED, *also_allowed))
        return [name for name, _ in pairs], cls({fold(name): how == "function" for name, how in pairs}, allowed)


@dataclass(frozen=True)
class _Call:
    query: sql.Composable
    arguments: list[Any]


class _NotACallError(Exception):
    """The message completes a sentence that starts with the value."""


class FunctionRules(ColumnRules):
    """Has the server work out each call, so that its result loads like any other value."""

    def __init__(self, functions: Functions, run: Callable[[Callable[[Connection], Any]], Any]) -> None:
        super().__init__()
        self._functions = functions
        self._run = run

    def before_cast(self, field: pa.Field, values: pa.Array, wanted: ColumnType | None) -> tuple[pa.Field, Cast]:
        holds_calls = self._functions.columns.get(fold(field.name))
        is_text = values.type == pa.string() and (is_undecided(field) or stated_type(field) in (None, TEXT))
        if holds_calls is None or not is_text or not (holds_calls or (wanted and wanted.kind in _TIMES)):
            return field, Cast(values)
        if wanted is None:
            raise LoadError(f"{quoted(field.name)} holds calls, which show no type. Create the table, or give types.")
        # PostgreSQL itself reads now() as a time.
        is_call = values.is_valid() if holds_calls else pc.equal(pc.ascii_lower(values), "now()").fill_null(False)
        rows, texts = pc.indices_nonzero(is_call).to_pylist(), values.filter(is_call).to_pylist()
        calls, faults = {}, {}
        for row, text in zip(rows, texts, strict=True):
            try:
                calls[row] = self._parse(text)
            except _NotACallError as error:
                faults[row] = f"{quoted(text)} {error}."
        results: dict[int, str | None] = {}
        for start in range(0, len(rows), _CALLS_AT_ONCE):
            some = {row: calls[row] for row in rows[start : start + _CALLS_AT_ONCE] if row in calls}
            worked, refused = self._run(lambda connection: _evaluate(connection, some, wanted))  # noqa: B023
            results, faults = results | worked, faults | refused
        values = pc.replace_with_mask(values, is_call, pa.array(list(map(results.get, rows)), pa.string()))
        return typed_field(field.name, values, TEXT) if holds_calls else field, Cast(values, faults)

    def _parse(self, text: str) -> _Call:
        found = _TOKEN.findall(text)
        if len(found) > _MOST_TOKENS:
            raise _NotACallError(f"has more than {_MOST_TOKENS} parts")
        tokens = iter(found)
        arguments: list[Any] = []
        query = self._call(next(tokens, ""), tokens, arguments)
        if next(tokens, None) is not None:
            raise _NotACallError("has more than one call")
        return _Call(query, arguments)

    def _call(self, opening: str, tokens: Iterator[str], arguments: list[Any]) -> sql.Composable:
        if len(opening) < 2 or not opening.endswith("("):
            raise _NotACallError("is not a call of a function with literal arguments")
        if (name := opening[:-1].strip().lower()) not in self._functions.allowed:
            raise _NotACallError(f"calls {name}, which is not allowed. If it is safe, add it to allowed_functions")
        parts: list[sql.Composable] = []
        token = next(tokens, "")
        while token != ")" or parts:
            if token.lower() in _WORDS or re.fullmatch(r"(?s)'.*'|[-+]?\.?[0-9][-+.eE0-9]*", token):
                arguments.append(_literal(token))
                parts.append(sql.Placeholder())
            else:
                parts.append(self._call(token, tokens, arguments))
            if (token := next(tokens, "")) == ")":
                break
            token = next(tokens, "") if token == "," else ""
        return sql.SQL("{}({})").format(sql.Identifier(*name.split(".")), sql.SQL(", ").join(parts))


def _literal(token: str) -> Any:
    if token.startswith("'"):
        return token[1:-1].replace("''", "'")
    if token.lower() in _WORDS:
        return _WORDS[token.lower()]
    return int(token) if re.fullmatch(r"[-+]?\d{1,18}", token) else Decimal(token)


def _evaluate(
    connection: Connection, calls: Mapping[int, _Call], wanted: ColumnType
) -> tuple[dict[int, str | None], dict[int, str]]:
    """By row, the results and the server's refusals."""
    # A time takes its column's zone and precision, as it would in an INSERT.
    as_text = sql.SQL(f"::{wanted.name}::text" if wanted.kind in _TIMES else "::text")
    query = sql.SQL("SELECT ARRAY[{}]::text[]").format(
        sql.SQL(", ").join(each.query + as_text for each in calls.values())
    )
    try:
        ((results,),) = connection.execute(query, [value for each in calls.values() for value in each.arguments])
        return dict(zip(calls, results, strict=True)), {}
    except psycopg.Error as error:
        if is_transient(error):
            raise
        if len(calls) == 1:
            return {}, dict.fromkeys(calls, server_message(error))
    halves = [_evaluate(connection, dict(list(calls.items())[half::2]), wanted) for half in (0, 1)]
    return halves[0][0] | halves[1][0], halves[0][1] | halves[1][1]
