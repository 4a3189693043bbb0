"""A container, as something to read."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from connectors.griddb.api import Address, Api, Container, TooMuchError
from connectors.griddb.values import decode
from connectors.polling.tables import Condition, Selection
from transforms.batch import Origin, with_origin
from transforms.errors import LoadError, quoted
from transforms.names import match_columns
from transforms.step import Applied

PAGE_ROWS = 10_000
_TIME_FUNCTIONS = {"TIMESTAMP": "TIMESTAMP", "TIMESTAMP(6)": "TIMESTAMP_US", "TIMESTAMP(9)": "TIMESTAMP_NS"}
_KINDS = {"integer": ("BYTE", "SHORT", "INTEGER", "LONG"), "timestamp": tuple(_TIME_FUNCTIONS)}

Rows = list[list[Any]]


class ContainerTable:
    """The server cuts a page short without a word, so each advances by the rows received, towards the stated total."""

    def __init__(self, address: Address) -> None:
        self._api = Api(address)
        self._label = address.container
        self._page_rows = PAGE_ROWS
        self.name = f"{address.container.lower()} at {address.endpoint}"

    def column(self, name: str, kind: Literal["integer", "timestamp"]) -> str:
        columns = self._container.columns
        (match,) = match_columns([name], columns)
        if match is None or columns[match] not in _KINDS[kind]:
            listed = ", ".join(map(" ".join, columns.items()))
            raise LoadError(f"{self._label} has no {kind} column {quoted(name)}. Its columns are: {listed}.")
        return match

    def split(self) -> list[Selection]:
        return [Selection()]

    def time_before(self, column: str, seconds: float) -> str:
        return f"{datetime.now(UTC) - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"

    def largest(self, column: str, where: Sequence[Condition]) -> str | None:
        # MAX() would give an integer as a double.
        rows, _ = self._page(where, f' order by "{column}" desc', limit=1)
        return str(rows[0][list(self._container.columns).index(column)]) if rows else None

    def wait_for_writers(self) -> bool:
        return True

    def count(self, where: Sequence[Condition]) -> int:
        return self._page(where, limit=1)[1]

    def read(self, selection: Selection) -> Iterator[Applied]:
        key, columns = self._container.key, self._container.columns
        pages = self._by_key(key, selection.where) if key and columns[key] != "STRING" else self._by_offset(selection)
        for rows in pages:
            values = zip(*rows, strict=True) if rows else [()] * len(columns)
            fields, arrays = zip(*map(decode, columns, values, columns.values()), strict=True)
            batch = pa.RecordBatch.from_arrays(list(arrays), schema=pa.schema(fields))
            yield Applied(len(rows), with_origin(batch, Origin(self._label, None, 0, 0)))

    def close(self) -> None:
        self._api.close()

    @cached_property
    def _container(self) -> Container:
        if (container := self._api.describe()) is None:
            raise LoadError(f"GridDB has no container {self._label}.")
        return container

    def _by_key(self, key: str, where: Sequence[Condition]) -> Iterator[Rows]:
        after: list[Condition] = []
        while True:
            rows, total = self._page([*where, *after], f' order by "{key}"')
            yield rows
            if len(rows) >= total:
                return
            if not rows:
                raise self._changed()
            after = [Condition(key, ">", str(rows[-1][0]))]

    def _by_offset(self, selection: Selection) -> Iterator[Rows]:
        """TQL cannot compare strings. Pages overlap by a row, which shows whether the rows before them have moved."""
        key = self._container.key
        order = f' order by "{key}"' if key else ""
        offset, received, totals, last = 0, 0, set(), None
        while True:
            rows, total = self._page(selection.where, order, offset=offset)
            totals.add(total)
            if last is None:
                new = rows
            elif key and offset and (not rows or rows[0][0] > last[0]):
                offset = max(0, offset - max(1, len(rows)) - max(totals) + total)
                continue
            elif key:
                new = [row for row in rows if row[0] > last[0]]
            elif rows[:1] == [last]:
                new = rows[1:]
            else:
                raise self._changed()
            yield new
            received, last = received + len(new), new[-1] if new else last
            if offset + len(rows) >= total:
                break
            if len(rows) < 2:
                raise self._changed()
            offset += len(rows) - 1
        if len(totals) == 1 and received < total:
            raise self._changed()

    def _page(
        self, where: Sequence[Condition], order: str = "", *, limit: int | None = None, offset: int = 0
    ) -> tuple[Rows, int]:
        names = list(self._container.columns)
        tests = " where " + " and ".join(map(self._test, where)) if where else ""
        while True:
            try:
                answer = self._api.select(f"select *{tests}{order} limit {limit or self._page_rows} offset {offset}")
                break
            except TooMuchError:
                if limit or self._page_rows <= 2:
                    raise
                self._page_rows = max(2, self._page_rows // 4)
        if [each["name"] for each in answer["columns"]] != names:
            raise self._changed()
        return answer["results"], answer["total"]

    def _test(self, condition: Condition) -> str:
        column, operator, value = condition
        # TQL has no parameters, and a position comes from a file.
        if not re.fullmatch(r"[-+\dTZ:.]*", value):
            raise LoadError(f"The position {quoted(value)} is neither a number nor a time.")
        function = _TIME_FUNCTIONS.get(self._container.columns[column])
        literal = f"{function}('{value}')" if function and value else value
        return f'"{column}" {operator} {literal}'.rstrip()

    def _changed(self) -> LoadError:
        return LoadError(f"The pages of {self._label} do not add up to its total, so it has changed. Read it again.")
