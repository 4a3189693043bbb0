"""Moving staged rows into a table, and accounting for each of them."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from psycopg import sql

from connectors.postgres.catalog import TableName, takes_rows_as_given, value
from connectors.postgres.connection import Connection
from connectors.postgres.insertion import POSITION, Insertion, Sieve, converted
from connectors.postgres.staging import ROW_NUMBER, Staging, among, column, receipted
from connectors.postgres.suspects import find_suspects
from connectors.staged.policy import Policy
from connectors.staged.receipts import Receipt, Staged, by_shape, in_input_order
from connectors.staged.shapes import Column
from transforms.batch import LINE
from transforms.column_types import Kind
from transforms.rejects import Reject

_REJECTS_PER_QUERY = 1000
# The one plan must stay good while the table grows.
_PREPARE = """
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off;
    DEALLOCATE ALL; PREPARE sift (bigint[]) AS {}
"""
_SPELLINGS = """
    LEFT JOIN (
        SELECT first_row + position - 1 AS number, spelling
        FROM {table}, unnest(string_to_array(spellings, chr(10))) WITH ORDINALITY AS each (spelling, position)
        WHERE key = {key} AND first_row = ANY({firsts})
    ) AS {alias} ON {alias}.number = {number}
"""


class Move:
    """`columns` gives the table's column for each key of the receipts' shapes."""

    def __init__(
        self,
        connection: Connection,
        staging: Staging,
        table: TableName,
        columns: Mapping[str, Column],
        policy: Policy,
        key: Sequence[str],
    ) -> None:
        self._connection = connection
        self._staging = staging
        self._table = table
        self._columns = columns
        self._policy = policy
        self._key = key
        self._sieve = Sieve(connection, table, keyed=policy.keyed)
        self._by_first: list[Receipt] = []
        self._indexed: set[str] = set()
        self._values: dict[str, list[sql.Composable]] = {}

    def run(self, receipts: Sequence[Receipt]) -> int:
        """Returns how many rows were written. A key that is written twice counts once."""
        ordered = [receipt for receipt in in_input_order(receipts) if receipt.rows]
        self._by_first = sorted(ordered, key=lambda receipt: receipt.first)
        tables = by_shape(ordered)
        for part in tables:
            self._staging.check_spellings(self._connection, part)
        # Which row of a key wins depends on the order, so there each stretch of one shape goes by itself.
        stretches = [Staged(shape, list(run)) for shape, run in groupby(ordered, lambda receipt: receipt.shape)]
        out_of_turn = False
        for part in stretches if self._policy.keyed else tables:
            if self._policy.keyed and len(stretches) > len(tables):
                self._index(part)
            if self._sieve.attempt(self._statement(part, receipted(part))):
                out_of_turn |= self._search(part)
        out_of_turn |= self._sieve.retry_before_parents(self._sift_again)
        # Triggers and keys drop rows without an error. Only a second count tells those from rows that were lost.
        if self._sieve.written + self.refused != sum(part.rows for part in tables):
            for part in tables:
                self._staging.count(self._connection, part)
        if self._policy.mode == "upsert" and self._sieve.statements > 1:
            written = min(self._sieve.written, self._distinct_keys(tables))
            if out_of_turn and written < self._sieve.written:  # A retried row may have overwritten a later one.
                for part in stretches:
                    self._connection.execute(self._statement(part, self._accepted(part)))
            return written
        return self._sieve.written

    @property
    def refused(self) -> int:
        return len(self._sieve.refusals)

    def rejects(self) -> Iterator[Reject]:
        for receipt, group in groupby(sorted(self._sieve.refusals), self._receipt_of):
            rows, names = list(group), [self._columns[key].name for key in receipt.shape.keys]
            lines = self._staging.lines(self._connection, receipt) if LINE in receipt.spellings else None
            texts = [sql.SQL("{}::text").format(column(position)) for position in range(len(names))]
            for start in range(0, len(rows), _REJECTS_PER_QUERY):
                query = sql.SQL("SELECT {} FROM {} WHERE {} ORDER BY 1").format(
                    sql.SQL(", ").join([ROW_NUMBER, *texts]),
                    self._staging.table(receipt.shape).sql,
                    among(rows[start : start + _REJECTS_PER_QUERY]),
                )
                for row, *values in self._connection.execute(query).fetchall():
                    record, offset = dict(zip(names, values, strict=True)), row - receipt.first
                    line = lines[offset] if lines else receipt.first_line and receipt.first_line + offset
                    yield self._sieve.reject(row, receipt.source, line, record)

    def _search(self, part: Staged) -> bool:
        """Write what the table takes of rows that it refused together. Returns whether any went in out of turn."""
        suspects = self._suspects(part)
        others = sql.SQL("{} AND NOT {}").format(receipted(part), among(suspects))
        all_foreseen = bool(suspects) and not self._sieve.attempt(self._statement(part, others))
        self._index(part)
        if all_foreseen:
            self._sieve.expect_refusals()
            places = {receipt.first: place for place, receipt in enumerate(part.receipts)}
            self._sift_again(sorted(suspects, key=lambda row: places[self._receipt_of(row).first]))
            return not all(row in self._sieve.refusals for row in suspects)
        for receipt in part.receipts:
            self._sift(receipt, range(receipt.first, receipt.first + receipt.rows))
        return False

    def _suspects(self, part: Staged) -> list[int]:
        # Where the first row of a key wins, a suspect cannot wait for the others.
        if self._policy.mode == "skip_existing" or not takes_rows_as_given(self._connection, self._table):
            return []
        names = [self._columns[key].name for key in part.shape.keys]
        values = zip(self._values[part.shape.digest], map(sql.Identifier, names), strict=True)
        named = [sql.SQL("{} AS {}").format(*pair) for pair in [*values, (_position(part), POSITION)]]
        rows = sql.SQL("SELECT {} FROM {} WHERE {}").format(
            sql.SQL(", ").join([ROW_NUMBER, *named]), self._staging.table(part.shape).sql, receipted(part)
        )
        return find_suspects(self._connection, self._table, rows, names, inserts=not self._policy.keyed)

    def _sift(self, receipt: Receipt, rows: Sequence[int]) -> None:
        """Planning the statement anew for each short run would take longer than running it."""
        statement = self._statement(Staged(receipt.shape, [receipt]), sql.SQL("{} = ANY($1)").format(ROW_NUMBER))
        self._connection.execute(sql.SQL(_PREPARE).format(statement))
        self._sieve.sift(rows, lambda run: sql.SQL("EXECUTE sift({})").format("{" + ",".join(map(str, run)) + "}"))

    def _sift_again(self, rows: list[int]) -> None:
        for receipt, group in groupby(rows, self._receipt_of):
            self._sift(receipt, list(group))

    def _receipt_of(self, row: int) -> Receipt:
        return self._by_first[bisect_right(self._by_first, row, key=lambda receipt: receipt.first) - 1]

    def _insertion(self, part: Staged) -> Insertion:
        return Insertion(self._table, [self._columns[key] for key in part.shape.keys], self._policy, self._key)

    def _statement(self, part: Staged, condition: sql.Composable) -> sql.Composed:
        return self._insertion(part).statement(self._source(part, condition))

    def _source(self, part: Staged, condition: sql.Composable) -> sql.Composed:
        if part.shape.digest not in self._values:
            self._values[part.shape.digest] = [
                converted(self._connection, column(position), staged, self._columns[key].type)
                for position, (key, staged) in enumerate(part.shape.types)
            ]
        values, joins = [], []
        for position, (key, expression) in enumerate(
            zip(part.shape.keys, self._values[part.shape.digest], strict=True)
        ):
            if self._columns[key].type.kind is Kind.TEXT and (firsts := part.spelled(key)):
                alias, table = sql.Identifier(f"spelled_{position}"), self._staging.spellings.sql
                joins.append(
                    sql.SQL(_SPELLINGS).format(table=table, key=key, firsts=firsts, alias=alias, number=ROW_NUMBER)
                )
                expression = sql.SQL("coalesce(nullif({}.spelling, ''), {})").format(alias, expression)
            values.append(sql.SQL("{} AS {}").format(expression, column(position)))
        return sql.SQL("SELECT {} FROM {} {} WHERE {} {}").format(
            sql.SQL(", ").join([*values, sql.SQL("{} AS {}").format(_position(part), POSITION)]),
            self._staging.table(part.shape).sql,
            sql.SQL(" ").join(joins),
            condition,
            sql.SQL("ORDER BY {}").format(POSITION) if joins else sql.SQL(""),
        )

    def _index(self, part: Staged) -> None:
        if part.shape.digest not in self._indexed:
            self._indexed.add(part.shape.digest)
            table = self._staging.table(part.shape).sql
            self._connection.execute(sql.SQL("CREATE INDEX ON {0} ({1}); ANALYZE {0} ({1})").format(table, ROW_NUMBER))

    def _accepted(self, part: Staged) -> sql.Composed:
        return sql.SQL("{} AND NOT {}").format(receipted(part), among(list(self._sieve.refusals)))

    def _distinct_keys(self, tables: Sequence[Staged]) -> int:
        queries = [
            sql.SQL("SELECT {} FROM (SELECT *, {} AS _part FROM ({}) part) given").format(
                self._insertion(part).identity(sql.SQL("(_part, {})").format(POSITION)),
                number,
                self._source(part, self._accepted(part)),
            )
            for number, part in enumerate(tables)
        ]
        query = sql.SQL("SELECT count(*) FROM (SELECT DISTINCT * FROM ({}) every) keys").format(
            sql.SQL(" UNION ALL ").join(queries)
        )
        return int(value(self._connection, query))


def _position(part: Staged) -> sql.Composed:
    """Each row's place in the input: its number, shifted by where its receipt stands."""
    shifts, place = {}, 0
    for receipt in part.receipts:
        shifts[receipt.first], place = place - receipt.first, place + receipt.rows
    firsts = sorted(shifts)
    query = sql.SQL("{0} + ({1}::bigint[])[width_bucket({0}, {2}::bigint[])]")
    return query.format(ROW_NUMBER, [shifts[first] for first in firsts], firsts)
