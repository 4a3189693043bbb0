"""Looking at the target before a load: where it is, what it has, and whether the load can work at all."""

from collections.abc import Mapping
from dataclasses import dataclass

from connectors.postgres.catalog import Located, TableName, column_of_type, locate, table_columns, unique_keys, value
from connectors.postgres.connection import Connection
from connectors.postgres.ledger import Loads
from connectors.postgres.literals import check_other
from connectors.staged.fitting import matching_key
from connectors.staged.policy import Policy
from connectors.staged.shapes import Target
from transforms.errors import LoadError
from transforms.names import match_columns


@dataclass(frozen=True)
class Place:
    table: TableName  # With its schema.
    home: TableName  # A name in the schema that holds the load's own tables.


def find_place(connection: Connection, table: TableName, staging_schema: str | None) -> Place:
    found = locate(connection, table).name
    return Place(found, locate(connection, TableName(staging_schema, found.name)).name if staging_schema else found)


def describe(connection: Connection, located: Located, types: Mapping[str, str], policy: Policy) -> Target:
    name, zone = str(located.name), connection.info.parameter_status("TimeZone") or "UTC"
    columns = None if located.oid is None else table_columns(connection, located.oid)
    stated = {}
    if columns is None or policy.new_columns == "add":
        new = [
            each for each, match in zip(types, match_columns(list(types), columns or ()), strict=True) if match is None
        ]
        stated = {each: column_of_type(connection, each, types[each]) for each in new}
    if policy.keyed and columns is None and not policy.key:
        raise LoadError(f"{name} does not exist, so --mode={policy.mode} needs --key to create it with.")
    key: tuple[str, ...] = ()
    if policy.keyed and columns is not None:
        key = matching_key(name, columns, policy, *unique_keys(connection, located.name))
    return Target(name, columns, key, stated, zone, check_other, knows_sources=True)


def check_privileges(connection: Connection, place: Place, target: Target, policy: Policy) -> None:
    def may_create_beside(table: TableName) -> bool:
        return bool(value(connection, "SELECT has_schema_privilege(%s, 'CREATE')", table.schema))

    if target.columns is None and not may_create_beside(place.table):
        raise LoadError(f"{target.name} does not exist, and this role may not create tables in its schema.")
    if may_create_beside(place.home):
        return
    if policy.commit == "atomic" or target.columns is None:
        raise LoadError(
            f"This role may not create tables in the schema {place.home.schema}, where an atomic load stages. "
            "Name another with --staging_schema, or write straight to the table with --commit=chunk."
        )
    if (policy.load_id or policy.only_new_files) and not Loads(place.home, place.table).exists(connection):
        raise LoadError("--load_id and --only_new_files need a record of loads. Give it a place with --staging_schema.")
