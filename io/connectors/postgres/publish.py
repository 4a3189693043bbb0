"""The statements that bring staged rows into the target. They all run in one transaction."""

from collections.abc import Mapping, Sequence

from psycopg import sql

from connectors.postgres.catalog import TableName, column_of_type, value
from connectors.postgres.connection import Connection
from connectors.postgres.staging import ROW_NUMBER, Staging, column, staged_type
from connectors.staged.receipts import Staged, new_columns
from connectors.staged.shapes import Column, Shape, Target
from connectors.staged.summary import Summary
from transforms.column_types import EMPTY, ColumnType, Kind, common_type
from transforms.errors import LoadError, quoted
from transforms.names import match_columns

_MOST_RANGES_COMPARED = 4  # Beyond that, a binary search is faster.
_SPELLINGS = """
    LEFT JOIN (
        SELECT first_row + position - 1 AS number, spelling
        FROM {table}, unnest(string_to_array(spellings, chr(10))) WITH ORDINALITY AS each (spelling, position)
        WHERE key = {key}
    ) AS {alias} ON {alias}.number = {number}
"""


def create_statement(table: TableName, columns: Mapping[str, Column]) -> sql.Composed:
    lines = [
        sql.SQL("    {} {}").format(sql.Identifier(each.name), sql.SQL(each.declared)) for each in columns.values()
    ]
    return sql.SQL("CREATE TABLE {} (\n{}\n)").format(table.sql, sql.SQL(",\n").join(lines))


class Publisher:
    def __init__(self, connection: Connection, staging: Staging, table: TableName) -> None:
        self._connection = connection
        self._staging = staging
        self._table = table

    def publish(self, staged: Sequence[Staged], target: Target, so_far: Summary) -> Summary:
        for part in staged:
            self._lock(part, self._staging.table(part.shape))
        if target.columns is not None:
            written = sum(self._move(part, self._existing_columns(part.shape, target)) for part in staged)
            skipped = sum(part.rows for part in staged) - written
            notes = [f"The table's triggers or rules kept {skipped:,} rows out of it."] if skipped else []
            return so_far | {
                "table": target.name,
                "written": so_far["written"] + written,
                "skipped": so_far["skipped"] + skipped,
                "notes": so_far["notes"] + notes,
            }
        if not all(part.shape.for_new_table for part in staged):
            raise LoadError(f"{target.name} was dropped during the load. Run it again.")
        columns = {
            key: self._confirmed(each) for key, each in new_columns((part.shape for part in staged), target).items()
        }
        if not columns:
            raise LoadError(f"{target.name} does not exist, and the input has no columns to create it from.")
        self._create(staged, columns)
        created = {each.name: each.declared for each in columns.values()}
        return so_far | {"table": target.name, "written": sum(part.rows for part in staged), "created": created}

    def _lock(self, part: Staged, table: TableName) -> None:
        """Shut out late attempts. One that commits after the count would otherwise add rows to a renamed table."""
        if value(self._connection, "SELECT to_regclass(%s)", table.sql.as_string()) is None:
            raise part.lost()
        self._connection.execute(sql.SQL("LOCK {}").format(table.sql))

    def _confirmed(self, new: Column) -> Column:
        """A type that a batch stated is still only text."""
        return column_of_type(self._connection, new.name, new.declared) if new.type.kind is Kind.OTHER else new

    def _create(self, staged: Sequence[Staged], columns: Mapping[str, Column]) -> None:
        """The largest staging table that already has the final columns becomes the target, and the rest join it."""
        final = [(key, each.declared) for key, each in columns.items()]
        ready = [part for part in staged if [(key, staged_type(each)) for key, each in part.shape.types] == final]
        base = max(ready, key=lambda part: part.rows, default=None)
        if base is None:
            self._connection.execute(create_statement(self._table, columns))
        else:
            self._rename(base, list(columns.values()))
        for part in staged:
            if part is not base:
                self._move(part, [columns[key] for key in part.shape.keys])

    def _rename(self, part: Staged, columns: Sequence[Column]) -> None:
        table = self._staging.table(part.shape).sql
        receipted, total = self._count(part)
        if receipted != part.rows:
            raise part.lost()
        if total > receipted:
            self._connection.execute(sql.SQL("DELETE FROM {} WHERE NOT {}").format(table, _receipted(part)))
        changes = [
            sql.SQL("DROP {}, RESET (autovacuum_enabled)").format(ROW_NUMBER),
            *(
                sql.SQL("RENAME {} TO {}").format(column(n), sql.Identifier(each.name))
                for n, each in enumerate(columns)
            ),
            sql.SQL("RENAME TO {}").format(sql.Identifier(self._table.name)),
        ]
        statements = [sql.SQL("ALTER TABLE {} {}").format(table, change) for change in changes]
        self._connection.execute(
            sql.SQL("; ").join([sql.SQL("COMMENT ON TABLE {} IS NULL").format(table), *statements])
        )

    def _move(self, part: Staged, columns: Sequence[Column]) -> int:
        """Insert the part's rows into these columns, and return how many the table took."""
        values, joins = [], []
        for position, ((key, staged), wanted) in enumerate(zip(part.shape.types, columns, strict=True)):
            converted = self._converted(column(position), staged, wanted.type)
            if wanted.type.kind is Kind.TEXT and any(key in receipt.spellings for receipt in part.receipts):
                alias = sql.Identifier(f"spelled_{position}")
                self._check_spellings(part, key)
                joins.append(
                    sql.SQL(_SPELLINGS).format(
                        table=self._staging.spellings.sql, key=key, alias=alias, number=ROW_NUMBER
                    )
                )
                converted = sql.SQL("coalesce(nullif({}.spelling, ''), {})").format(alias, converted)
            values.append(converted)
        names = sql.SQL(", ").join(sql.Identifier(each.name) for each in columns)
        statement = sql.SQL("INSERT INTO {} {} OVERRIDING SYSTEM VALUE SELECT {} FROM {} {} WHERE {} {}").format(
            self._table.sql,
            sql.SQL("({})").format(names) if columns else sql.SQL(""),
            sql.SQL(", ").join(values),
            self._staging.table(part.shape).sql,
            sql.SQL(" ").join(joins),
            _receipted(part),
            sql.SQL("ORDER BY {}").format(ROW_NUMBER) if joins else sql.SQL(""),
        )
        written = self._connection.execute(statement).rowcount
        # A trigger may drop rows without an error, which only a second count tells from rows that were lost.
        if written != part.rows and self._count(part)[0] != part.rows:
            raise part.lost()
        return written

    def _converted(self, values: sql.Composable, staged: ColumnType, wanted: ColumnType) -> sql.Composable:
        if staged.name == wanted.name and wanted.kind is not Kind.OTHER:
            return values
        # With no length in the cast, the assignment refuses a long value that the cast would have cut.
        unlimited = value(self._connection, "SELECT format_type(%s::regtype, -1)", wanted.name)
        # By way of text, because a float's own cast to numeric keeps only 15 digits.
        return sql.SQL("{}::text::{}").format(values, sql.SQL(unlimited))

    def _existing_columns(self, shape: Shape, target: Target) -> list[Column]:
        """Writers saw the table earlier, or no table at all. What they staged must still fit it without loss."""
        existing, columns = target.columns or {}, []
        for (key, staged), name in zip(shape.types, match_columns(shape.keys, existing), strict=True):
            if name is None or not (staged == EMPTY or common_type(staged, existing[name].type) == existing[name].type):
                raise LoadError(
                    f"{target.name} was created or changed during the load, at column {quoted(key)}. Run it again."
                )
            columns.append(existing[name])
        return columns

    def _count(self, part: Staged) -> tuple[int, int]:
        query = sql.SQL("SELECT ARRAY[count(*) FILTER (WHERE {}), count(*)] FROM {}")
        receipted, total = value(self._connection, query.format(_receipted(part), self._staging.table(part.shape).sql))
        return receipted, total

    def _check_spellings(self, part: Staged, key: str) -> None:
        firsts = [receipt.first for receipt in part.receipts if key in receipt.spellings]
        query = sql.SQL("SELECT count(*) FROM {} WHERE key = {} AND first_row = ANY({})")
        if value(self._connection, query.format(self._staging.spellings.sql, key, firsts)) != len(firsts):
            raise part.lost()


def _receipted(part: Staged) -> sql.Composed:
    bounds = part.bounds()
    if not 0 < len(bounds) <= 2 * _MOST_RANGES_COMPARED:
        return sql.SQL("(width_bucket({}, {}::bigint[]) & 1 = 1)").format(ROW_NUMBER, bounds)
    ranges = [
        sql.SQL("{0} >= {1} AND {0} < {2}").format(ROW_NUMBER, *bounds[n : n + 2]) for n in range(0, len(bounds), 2)
    ]
    return sql.SQL("({})").format(sql.SQL(" OR ").join(ranges))
