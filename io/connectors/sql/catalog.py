"""What the database says about the target."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from connectors.sql.dialect import Dialect
from connectors.sql.ledger import Ledger
from connectors.sql.type_names import standard_type
from connectors.staged.fitting import matching_key
from connectors.staged.policy import Policy
from connectors.staged.shapes import Column, Target
from transforms.cast import Cast
from transforms.column_types import TIMESTAMP, TIMESTAMPTZ
from transforms.errors import LoadError, UsageError
from transforms.names import match_columns


@dataclass(frozen=True)
class Name:
    schema: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


def locate(connection: sa.Connection, table: Name) -> Name:
    """The table of exactly this name, or else one that differs in case alone."""
    names = sa.inspect(connection).get_table_names(table.schema)
    alike = [name for name in names if name.lower() == table.name.lower()]
    return Name(table.schema, alike[0]) if len(alike) == 1 else table


def reflect(connection: sa.Connection, table: Name) -> sa.Table | None:
    inspector = sa.inspect(connection)
    if not inspector.has_table(table.name, table.schema):
        return None
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # Of types and indexes that it skips.
        return sa.Table(table.name, sa.MetaData(table.schema), autoload_with=connection, resolve_fks=False, quote=True)


def is_empty(connection: sa.Connection, table: Name) -> bool:
    if not sa.inspect(connection).has_table(table.name, table.schema):
        return True
    query = sa.select(sa.literal(1)).select_from(sa.table(table.name, schema=table.schema)).limit(1)
    return connection.scalar(query) is None


def describe(
    connection: sa.Connection, dialect: Dialect, name: Name, types: Mapping[str, str], policy: Policy
) -> Target:
    table = reflect(connection, name)
    columns = None if table is None else _columns(connection, dialect, table)
    stated = {}
    if columns is None or policy.new_columns == "add":
        matches = zip(types, match_columns(list(types), columns or ()), strict=True)
        stated = {each: _stated(each, types[each]) for each, match in matches if match is None}
    if policy.keyed and columns is None and not policy.key:
        raise LoadError(f"{name} does not exist, so --mode={policy.mode} needs --key to create it with.")
    key: tuple[str, ...] = ()
    if policy.keyed and table is not None and columns is not None:
        unique = [each for each in table.constraints if isinstance(each, sa.UniqueConstraint | sa.PrimaryKeyConstraint)]
        covered = [each.columns.keys() for each in (*unique, *(index for index in table.indexes if index.unique))]
        key = matching_key(str(name), columns, policy, table.primary_key.columns.keys(), filter(None, covered))
    return Target(str(name), columns, key, stated, "UTC", lambda values, *_: Cast(values), knows_sources=True)


def _columns(connection: sa.Connection, dialect: Dialect, table: sa.Table) -> dict[str, Column]:
    dialect.check_table(connection, table)
    declared = dialect.declared_types(connection, table)
    created = Ledger(dialect, table.schema, table.name).columns(connection)
    columns = {}
    for each in table.columns:
        column_type = dialect.column_type(declared[each.name])
        created_for, inferred, source = created.get(each.name, ("", False, None))
        if column_type == TIMESTAMP and created_for == TIMESTAMPTZ.name:
            column_type = TIMESTAMPTZ  # The database has no such type, so the column holds UTC.
        columns[each.name] = Column(
            each.name,
            column_type,
            declared[each.name],
            has_default=each.server_default is not None or dialect.numbers_itself(each, declared[each.name]),
            computed=each.computed is not None,
            inferred=inferred and created_for == column_type.name,
            source=source,
        )
    return columns


def _stated(name: str, declared: str) -> Column:
    column_type = standard_type(declared)
    if column_type is None:
        raise UsageError(
            f"The type {declared!r} for column {name!r} is not one of boolean, smallint, integer, bigint, double, "
            "numeric(p,s), date, timestamp, timestamptz, text, varchar(n), json and blob."
        )
    return Column(name, column_type, declared)
