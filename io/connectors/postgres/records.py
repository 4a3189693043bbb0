"""The record of published loads, in a table beside their targets."""

from typing import cast

from psycopg import sql
from psycopg.types.json import Json

from connectors.postgres.catalog import TableName, value
from connectors.postgres.connection import Connection
from connectors.postgres.staging import lock_name
from connectors.staged.summary import Summary

_NAME = "_beamload_loads"
# Every role that loads into the schema needs this table, whichever created it. Each sees its own targets' records.
_CREATE = """
    CREATE TABLE {0} (
        target regclass NOT NULL,
        load_id text NOT NULL,
        published_at timestamptz NOT NULL DEFAULT now(),
        summary json NOT NULL,
        PRIMARY KEY (target, load_id)
    );
    COMMENT ON TABLE {0} IS 'Loads published by Beamload, format 1';
    ALTER TABLE {0} ENABLE ROW LEVEL SECURITY;
    CREATE POLICY loaders ON {0} USING (has_any_column_privilege(target, 'INSERT'));
    GRANT SELECT, INSERT ON {0} TO PUBLIC
"""


def find_record(connection: Connection, target: TableName, load_id: str) -> Summary | None:
    """A record belongs to the table's identity, so a table that was dropped and made again has none."""
    if not _exists(connection, target):
        return None
    query = sql.SQL("SELECT summary FROM {} WHERE target = to_regclass({}) AND load_id = {}")
    found = connection.execute(query.format(target.beside(_NAME).sql, target.sql.as_string(), load_id)).fetchone()
    return cast(Summary, found[0]) if found else None


def add_record(connection: Connection, target: TableName, load_id: str, summary: Summary) -> None:
    """The rejected rows themselves stay out of the record."""
    records = target.beside(_NAME)
    if not _exists(connection, target):
        lock_name(connection, records)
        if not _exists(connection, target):
            connection.execute(sql.SQL(_CREATE).format(records.sql))
    statement = sql.SQL("INSERT INTO {} (target, load_id, summary) VALUES ({}::regclass, {}, {})")
    connection.execute(
        statement.format(records.sql, target.sql.as_string(), load_id, Json(summary | {"first_rejects": []}))
    )


def _exists(connection: Connection, target: TableName) -> bool:
    query = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = %s AND tablename = %s)"
    return bool(value(connection, query, target.schema, _NAME))
