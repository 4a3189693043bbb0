"""What the server's catalog says about a table."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from connectors.staged.fitting import matching_key
from connectors.staged.policy import Policy
from connectors.staged.server_text import bent_values
from connectors.staged.shapes import Column, Target
from connectors.vertica.connection import Connection
from connectors.vertica.names import TableName, named
from connectors.vertica.rules import VerticaRules
from connectors.vertica.settings import Settings
from connectors.vertica.type_names import definition
from transforms.cast import Cast, Spelling
from transforms.cast.parser import keep
from transforms.column_types import BYTES, ColumnType
from transforms.errors import LoadError
from transforms.names import match_columns

_COLUMNS = """
    SELECT column_name, data_type, is_nullable, column_default, is_identity FROM v_catalog.columns
    WHERE table_id = {} ORDER BY ordinal_position
"""
_PRIMARY_KEY = "SELECT column_name FROM v_catalog.constraint_columns WHERE table_id = {} AND constraint_type = 'p'"


@dataclass(frozen=True)
class Described:
    table_id: int | None  # Of the table that has the name now, even if the load is to take its place.
    target: Target
    rules: VerticaRules


def table_id(connection: Connection, table: TableName) -> int | None:
    """It stays with a table that is renamed, and no later table gets it."""
    found = connection.run(f"SELECT table_id FROM v_catalog.tables WHERE {table.in_catalog}")
    return int(found[0][0]) if found else None


def check_schema(connection: Connection, schema: str) -> None:
    if not connection.run(f"SELECT 1 FROM v_catalog.schemata WHERE {named('schema_name', schema)}"):
        raise LoadError(f"There is no schema {schema}, or this user may not use it. Create it, or name another.")


def describe(connection: Connection, table: TableName, settings: Settings, policy: Policy) -> Described:
    found = table_id(connection, table)
    columns = None if found is None or settings.recreate else _columns(connection, found)
    stated: dict[str, Column] = {}
    if columns is None or policy.new_columns == "add":
        types = {name: options.type for name, options in settings.columns.items() if options.type}
        for (name, text), match in zip(types.items(), match_columns(list(types), columns or ()), strict=True):
            if match is None:
                stated[name] = Column(name, definition(text).type, text)
    key: tuple[str, ...] = ()
    if policy.keyed and columns is not None:
        primary = [name for (name,) in connection.run(_PRIMARY_KEY.format(found))]
        # MERGE needs no constraint, and Vertica's are seldom enforced, so any columns can be the key.
        key = matching_key(str(table), columns, policy, primary, [()])
    elif policy.keyed and not policy.key:
        raise LoadError(f"{table} does not exist, so --mode={policy.mode} needs --key to create it with.")
    rules = VerticaRules(settings, stated | (columns or {}), policy.key if columns is None else ())
    return Described(found, Target(str(table), columns, key, stated, "UTC", _check_other, rules), rules)


def _columns(connection: Connection, table: int) -> dict[str, Column]:
    return {
        name: Column(
            name,
            definition(data_type).type,
            data_type if nullable else f"{data_type} NOT NULL",
            has_default=bool(default or identity),
            computed=identity,
        )
        for name, data_type, nullable, default, identity in connection.run(_COLUMNS.format(table))
    }


def _check_other(text: pa.Array, column_type: ColumnType, spelling: Spelling) -> Cast:
    if column_type != BYTES:  # No other such type has the empty string, so a file that quotes it means NULL.
        text = keep(text, pc.not_equal(text, ""))
    return Cast(text, bent_values(text, column_type.name))
