"""What a load does to its target besides writing rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from psycopg import sql

from connectors.postgres.catalog import INFERRED, SOURCE, TableName
from connectors.postgres.connection import Connection
from connectors.postgres.staging import lock_name
from connectors.staged.shapes import Column
from transforms.column_types import INTEGER
from transforms.errors import LoadError

_CASCADES = """
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid = ANY(ARRAY[%(table)s::regclass] || {tree})
    AND NOT conrelid = ANY(ARRAY[%(table)s::regclass] || {tree})
""".format(tree="ARRAY(SELECT relid FROM pg_partition_tree(%(table)s))")
_SEQUENCES = """
    SELECT attname::text, seqrelid::regclass::text, seqmax,
        has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT')
        AND has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute, pg_sequence
    WHERE attrelid = %(table)s::regclass AND attname = ANY(%(names)s) AND seqincrement > 0
    AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) AND seqrelid IN (
        SELECT objid FROM pg_depend WHERE refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'
        UNION SELECT refobjid FROM pg_depend JOIN pg_attrdef ON objid = pg_attrdef.oid
        WHERE classid = 'pg_attrdef'::regclass AND adrelid = attrelid AND adnum = attnum
    )
"""
_ADVANCE = """
    SELECT setval({name}, least(highest, {most})) FROM ({highest}) loaded (highest), {sequence}
    WHERE highest > last_value OR highest = last_value AND NOT is_called
"""


def create_statement(table: TableName, columns: Iterable[Column], key: Sequence[str]) -> sql.Composed:
    lines = [*map(_definition, columns), *([primary_key(key)] if key else [])]
    return sql.SQL("CREATE TABLE {} (\n    {}\n)").format(table.sql, sql.SQL(",\n    ").join(lines))


def primary_key(key: Sequence[str]) -> sql.Composed:
    return sql.SQL("PRIMARY KEY ({})").format(sql.SQL(", ").join(map(sql.Identifier, key)))


def add_columns(connection: Connection, table: TableName, columns: Collection[Column]) -> list[str]:
    """Returns notes for the summary."""
    if columns:
        additions = sql.SQL(", ").join(sql.SQL("ADD {}").format(_definition(each)) for each in columns)
        connection.execute(sql.SQL("ALTER TABLE {} {}").format(table.sql, additions))
    return [f"Added the column {each.name} {each.declared}." for each in columns]


def comment_on(connection: Connection, table: TableName, columns: Iterable[Column]) -> None:
    """A comment stays with its column through renames and dumps, and goes when the column does."""
    for each in columns:
        if (each.inferred and each.type == INTEGER) or each.source is not None:
            connection.execute(_comment(table, each))


def widen_columns(connection: Connection, table: TableName, columns: Collection[Column]) -> list[str]:
    """Returns notes for the summary."""
    if columns:
        changes = [sql.SQL("ALTER {} TYPE {}").format(sql.Identifier(c.name), sql.SQL(c.declared)) for c in columns]
        connection.execute(sql.SQL("ALTER TABLE {} {}").format(table.sql, sql.SQL(", ").join(changes)))
    for each in columns:
        if each.inferred:  # Any other has the user's own comment.
            connection.execute(_comment(table, each))
    return [f"Widened the column {each.name} to {each.declared}." for each in columns]


def delete_all(connection: Connection, table: TableName) -> None:
    """Not TRUNCATE, which shows a reader with an older snapshot an empty table."""
    # Readers pass this lock. Without it, two replaces at once would leave both inputs.
    connection.execute(sql.SQL("LOCK {} IN SHARE ROW EXCLUSIVE MODE").format(table.sql))
    if dependent := connection.execute(_CASCADES, {"table": table.sql.as_string()}).fetchone():
        raise LoadError(
            f"Replacing {table} would cascade into {dependent[0]}, through its foreign key. Use --mode=upsert."
        )
    connection.execute(sql.SQL("DELETE FROM {}").format(table.sql))


class Sequences:
    """The sequences behind columns that the input fills. They must not hand out a loaded value later."""

    def __init__(self, connection: Connection, table: TableName, names: Iterable[str]) -> None:
        self._table = table
        found = connection.execute(_SEQUENCES, {"table": table.sql.as_string(), "names": list(names)}).fetchall()
        self._movable = {name: (sequence, most) for name, sequence, most, allowed in found if allowed}
        self.notes = [
            f"This role may not move the sequence {sequence} past the loaded values of {name}. Have its owner do so."
            for name, sequence, _, allowed in found
            if not allowed
        ]

    @property
    def columns(self) -> list[str]:
        return list(self._movable)

    def advance(self, connection: Connection, highest: Mapping[str, int | None] | None = None) -> None:
        """Move each past its column's highest value, by default the table's. No rollback undoes that."""
        for name, (sequence, most) in self._movable.items():
            query = (
                sql.SQL("SELECT max({}) FROM {}").format(sql.Identifier(name), self._table.sql)
                if highest is None
                else sql.SQL("SELECT {}::bigint").format(highest[name])
            )
            lock_name(connection, f"sequence {sequence}")
            connection.execute(
                sql.SQL(_ADVANCE).format(name=sequence, most=most, sequence=sql.SQL(sequence), highest=query)
            )


def _comment(table: TableName, column: Column) -> sql.Composed:
    may_widen = [INFERRED] if column.inferred and column.type == INTEGER else []
    text = " ".join(may_widen + ([] if column.source is None else [SOURCE + column.source])) or None
    return sql.SQL("COMMENT ON COLUMN {}.{} IS {}").format(table.sql, sql.Identifier(column.name), text)


def _definition(column: Column) -> sql.Composed:
    return sql.SQL("{} {}").format(sql.Identifier(column.name), sql.SQL(column.declared))
