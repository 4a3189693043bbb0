"""MariaDB and MySQL."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from connectors.extras import needs
from connectors.sql.dialect import NOT_NULL, Dialect, Row, Statement
from connectors.sql.values import Bound, faults_where, moments_as_text
from transforms.column_types import BOOLEAN, BYTES, TIMESTAMP, ColumnType, Kind
from transforms.errors import LoadError, UsageError
from transforms.value_types import MOMENTS

_LOCK_SECONDS = 120
_KEY_CHARACTERS = 720  # An index holds 3,072 bytes, and a character takes up to 4.
# Too many connections, a shutdown, a deadlock, a killed or lost connection, and no answer to a new one.
_TRANSIENT = {1040, 1053, 1213, 1927, 2002, 2003, 2006, 2013}
# A bad value, no default, a trigger's signal, a partition, bad JSON, and both servers' CHECK constraints.
_ABOUT_A_ROW = {1292, 1364, 1416, 1526, 1644, 1690, 3140, 3819, 4025}
# Without a strict mode the server cuts, clamps and replaces values, and by default it reads a key of 0 as "the next".
_SETTINGS = f"""
    SET SESSION lock_wait_timeout = {_LOCK_SECONDS}, innodb_lock_wait_timeout = {_LOCK_SECONDS}, sql_mode = CONCAT_WS(
        ',', NULLIF(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), ''),
        'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO'
    )
"""
_WITHOUT_TRANSACTIONS = """
    SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
    WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name AND transactions <> 'YES'
"""
_CASCADING = """
    SELECT IF(constraint_schema = unique_constraint_schema, table_name, CONCAT(constraint_schema, '.', table_name))
    FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = COALESCE(:schema, DATABASE()) AND referenced_table_name = :name
        AND (constraint_schema, table_name) <> (unique_constraint_schema, referenced_table_name)
        AND delete_rule NOT IN ('NO ACTION', 'RESTRICT')
"""
_GIVEN = "_beamload_given"


class Mysql(Dialect):
    widest_decimal = ColumnType.named("numeric(65,30)")
    table_options: ClassVar[dict[str, Any]] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}

    _exact_collation = "utf8mb4_nopad_bin"

    def engine(self, url: sa.URL) -> sa.Engine:
        if not url.database:
            raise UsageError("Name the database in the URL, as in mysql://user@host/database.")
        driver = url.drivername.partition("+")[2] or "pymysql"
        url = url.set(drivername=f"mysql+{driver}").update_query_dict({"charset": "utf8mb4"})
        # PyMySQL would send a password in Latin-1, unlike the server's own client.
        login = {"password": url.password.encode()} if url.password and driver == "pymysql" else {}
        with needs("mysql"):
            engine = sa.create_engine(url, isolation_level="READ COMMITTED", connect_args=login)
        sa.event.listen(engine, "connect", lambda raw, _: raw.cursor().execute(_SETTINGS))
        sa.event.listen(engine, "engine_connect", self._note_server)
        return engine

    @contextmanager
    def lock(self, connection: sa.Connection, name: str) -> Iterator[None]:
        """A named lock outlasts the commits that DDL brings."""
        digest = "beamload " + hashlib.sha256(f"{connection.engine.url.database} {name}".encode()).hexdigest()[:40]
        if not connection.scalar(sa.select(sa.func.get_lock(digest, _LOCK_SECONDS))):
            raise LoadError(f"Another load is still writing to {name}. Try again when it has ended.")
        try:
            yield
        finally:
            with suppress(SQLAlchemyError):  # The lock goes with a lost connection.
                connection.rollback()
                connection.execute(sa.select(sa.func.release_lock(digest)))

    def is_transient(self, error: DBAPIError) -> bool:
        return error.connection_invalidated or _details(error)[0] in _TRANSIENT

    def is_about_a_row(self, error: DBAPIError) -> bool:
        return super().is_about_a_row(error) or _details(error)[0] in _ABOUT_A_ROW

    def message(self, error: DBAPIError) -> str:
        """The row's number is that within one statement, which would mislead."""
        text = re.sub(rf" at row \d+$|(?:`[^`]*`\.)?`{_GIVEN}`\.", "", str(_details(error)[-1]))
        return text.rstrip(".") + "."

    def check_table(self, connection: sa.Connection, table: sa.Table) -> None:
        if engine := connection.scalar(sa.text(_WITHOUT_TRANSACTIONS), {"schema": table.schema, "name": table.name}):
            raise LoadError(
                f"{table.name} uses the engine {engine}, which cannot undo a failed load. "
                "Convert it with ALTER TABLE … ENGINE=InnoDB."
            )

    def cascades_from(self, connection: sa.Connection, table: sa.Table) -> Sequence[str]:
        """A key may be in another database."""
        return connection.scalars(sa.text(_CASCADING), {"schema": table.schema, "name": table.name}).all()

    def declared_types(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        """Given NULL, a TIMESTAMP that forbids it would take the present time."""
        declared = super().declared_types(connection, table)
        for each in table.columns:
            if isinstance(each.type, mysql.TIMESTAMP) and not each.nullable:
                declared[each.name] += NOT_NULL
        return declared

    def column_type(self, declared: str) -> ColumnType:
        name = declared.removesuffix(NOT_NULL).lower()
        if name in ("tinyint(1)", "bit(1)"):
            return BOOLEAN
        name = re.sub(r"^bit\b.*", "bigint", name)  # Given text, it would store the codes of the characters.
        name = re.sub(r"^(?:float|double)(?=\(\d+,)", "numeric", name)  # These round to their scale.
        name = re.sub(r"^float\b", "real", name)
        name = re.sub(r"^(datetime|timestamp)$", r"\1(0)", name)
        name = re.sub(r"^bigint.* unsigned", "numeric(20,0)", name)
        name = re.sub(r"^\w*int(?:eger)?\b.* unsigned", "bigint", name)
        found = super().column_type(name.replace(" unsigned", ""))
        return TIMESTAMP if found.kind is Kind.TIMESTAMP and found.precision == 6 else found

    def sql_type(self, column_type: ColumnType, key_columns: int) -> sa.types.TypeEngine[Any]:
        if column_type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return mysql.DATETIME(fsp=6 if column_type.precision is None else column_type.precision)
        if column_type.kind not in (Kind.TEXT, Kind.EMPTY, Kind.OTHER):
            return super().sql_type(column_type, key_columns)
        if column_type == BYTES:
            return mysql.VARBINARY(_KEY_CHARACTERS) if key_columns else mysql.LONGBLOB()
        if key_columns:  # The usual collations take a, A, á and "a " for one key.
            length = column_type.precision or _KEY_CHARACTERS // key_columns
            return mysql.VARCHAR(length, charset="utf8mb4", collation=self._exact_collation)
        length = column_type.precision or 0
        return mysql.VARCHAR(length, charset="utf8mb4") if length else mysql.LONGTEXT(charset="utf8mb4")

    def widen(self, connection: sa.Connection, column: sa.Column[Any], wider: sa.types.TypeEngine[Any]) -> None:
        column.type = wider
        table = connection.dialect.identifier_preparer.format_table(column.table)
        connection.exec_driver_sql(f"ALTER TABLE {table} MODIFY {sa.schema.CreateColumn(column).compile(connection)}")

    def bind(self, values: pa.Array, column_type: ColumnType) -> Bound:
        if column_type.kind in MOMENTS:
            return Bound(moments_as_text(values))
        if bent := _bent(values, column_type.name):
            return Bound(values.to_pylist(), faults_where(values, *bent))
        return super().bind(values, column_type)

    def merge(self, connection: sa.Connection, statement: Statement, rows: list[Row]) -> int:
        """In bulk, by way of a temporary table. ON DUPLICATE KEY would match rows by any unique index."""
        run, table, columns = connection.exec_driver_sql, statement.table, statement.columns
        names = ", ".join(columns)
        same_key = " AND ".join(f"target.{columns[place]} = {_GIVEN}.{columns[place]}" for place in statement.key)
        run(f"DROP TEMPORARY TABLE IF EXISTS {_GIVEN}")
        run(f"CREATE TEMPORARY TABLE {_GIVEN} ENGINE=InnoDB SELECT {names} FROM {table} LIMIT 0")
        self.insert(connection, replace(statement, table=_GIVEN), rows)
        if changes := ", ".join(f"target.{columns[place]} = {_GIVEN}.{columns[place]}" for place in statement.changed):
            # Of keys that the collation takes for one, a join would pick any row rather than the last.
            key = ", ".join(columns[place] for place in statement.key)
            if run(f"SELECT 1 FROM {_GIVEN} GROUP BY {key} HAVING COUNT(CONCAT({key})) > 1 LIMIT 1").first():
                half = len(rows) // 2
                return self.merge(connection, statement, rows[:half]) + self.merge(connection, statement, rows[half:])
            run(f"UPDATE {_GIVEN} STRAIGHT_JOIN {table} target ON {same_key} SET {changes}")
        absent = f"FROM {_GIVEN} WHERE NOT EXISTS (SELECT 1 FROM {table} target WHERE {same_key})"
        # Even with no rows, the insert would be refused for leaving out a column that has no default.
        if run(f"SELECT 1 {absent} LIMIT 1").first() is None:
            return 0
        return run(f"INSERT INTO {table} ({names}) SELECT {names} {absent}").rowcount

    def _note_server(self, connection: sa.Connection) -> None:
        if not getattr(connection.dialect, "is_mariadb", False):
            self._exact_collation = "utf8mb4_0900_bin"

    def _decimals(self, text: pa.Array) -> list[Any]:
        return list(text.to_pylist())


def _bent(text: pa.Array, name: str) -> tuple[pa.Array, str] | None:
    """The values that even a strict server would change as it reads them for the named type, and how."""
    if time := re.fullmatch(r"time(?:\((\d)\))?", name):
        cut = pc.match_substring_regex(text, rf"\.[0-9]{{{time[1] or 0},}}[1-9]|[0-9]-|[A-Za-z+]")
        return cut, f"would be cut to fit {name}"
    if re.match(r"year\b", name):
        return pc.invert(pc.match_substring_regex(text, r"^[0-9]{4}$")), "is not a year of four digits"
    if name.startswith(("enum(", "set(")):
        is_member = pc.is_in(text, pa.array(re.findall(r"'([0-9]+)'", name), pa.string()))
        is_number = pc.match_substring_regex(text, r"^\s*\+?[0-9]+\s*$")
        return pc.and_not(is_number, is_member), "is not one of the column's values, and would choose one by its place"
    return None


def _details(error: DBAPIError) -> tuple[Any, ...]:
    """The server's code, and then its message."""
    return error.orig.args if error.orig and error.orig.args else (0, "The connection is closed")
