"""Creating the target, where possible by renaming a staging table."""

from collections.abc import Mapping, Sequence

import psycopg
from psycopg import sql

from connectors.postgres.alterations import create_statement, primary_key
from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Connection
from connectors.postgres.staging import ROW_NUMBER, Staging, column, receipted, staged_type
from connectors.staged.receipts import Staged
from connectors.staged.shapes import Column


def create_table(
    connection: Connection,
    staging: Staging,
    table: TableName,
    parts: Sequence[Staged],
    columns: Mapping[str, Column],
    key: Sequence[str],
) -> list[Staged]:
    """The largest staging table that has the final columns becomes the target. Returns the parts left to move."""
    final = [(name, each.declared) for name, each in columns.items()]
    ready = [part for part in parts if [(name, staged_type(each)) for name, each in part.shape.types] == final]
    # With a key, the order of all rows matters, so no part may go first for being the largest.
    if ready and (not key or len(parts) == 1):
        base = max(ready, key=lambda part: part.rows)
        source = staging.table(base.shape)
        try:
            with connection.transaction():
                if staging.count(connection, base) > base.rows:
                    connection.execute(sql.SQL("DELETE FROM {} WHERE NOT {}").format(source.sql, receipted(base)))
                connection.execute(_rename(source, table, list(columns.values()), key))
            return [part for part in parts if part is not base]
        except psycopg.IntegrityError:
            pass  # A key repeats or is NULL. Moving the rows sorts those out.
    connection.execute(create_statement(table, columns.values(), key))
    return list(parts)


def _rename(source: TableName, table: TableName, columns: Sequence[Column], key: Sequence[str]) -> sql.Composed:
    def alter(name: TableName, change: str, *values: sql.Composable) -> sql.Composed:
        return sql.SQL("ALTER TABLE {} " + change).format(name.sql, *values)

    statements = [
        sql.SQL("COMMENT ON TABLE {} IS NULL").format(source.sql),  # Its lease.
        alter(source, "DROP {}, RESET (autovacuum_enabled)", ROW_NUMBER),
        *(alter(source, "RENAME {} TO {}", column(n), sql.Identifier(each.name)) for n, each in enumerate(columns)),
    ]
    if table.schema and table.schema != source.schema:
        statements.append(alter(source, "SET SCHEMA {}", sql.Identifier(table.schema)))
    statements.append(alter(table.beside(source.name), "RENAME TO {}", sql.Identifier(table.name)))
    if key:
        statements.append(alter(table, "ADD {}", primary_key(key)))
    return sql.SQL("; ").join(statements)
