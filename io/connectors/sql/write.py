"""The SqlWrite transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from connectors.secrets import SecretReference
from connectors.sql.catalog import Name
from connectors.sql.database import Address
from connectors.sql.session import SqlTable
from connectors.staged import StagedWrite
from connectors.staged.destination import Destination
from connectors.staged.policy import Commit, MissingColumns, Mode, NewColumns, Policy
from connectors.staged.table_names import split_table_name
from transforms.cast import Spelling
from transforms.rejects import Rejects


class SqlWrite(StagedWrite):
    """Writes dicts, `beam.Row`s, named tuples or Arrow batches to a table in any database that SQLAlchemy reaches.

    ::

        result = rows | SqlWrite("sqlite:///shop.db", "orders", mode="skip_existing", key="order_id")

    Workers stage rows in the database, and one transaction then publishes all of them or none. A bundle that is
    retried, or a job that is restarted, adds no duplicate. A value that the database would change, or a row that it
    refuses, is saved as a reject. A PostgreSQL URL is written to as by `PostgresWrite`.

    Where DDL commits by itself, as in MariaDB, a failed load drops the table or columns that it created. A killed one
    leaves them empty, and a column that was widened stays so. With `commit="chunk"` rows arrive at least once, or
    exactly once in a mode that matches them by key.

    Args:
        url: A SQLAlchemy URL, such as `sqlite:///shop.db` or `mysql://me@db/shop`.
        table: `name` or `schema.name`.
        mode: `append`, `replace`, `upsert` or `skip_existing`.
        key: The columns that the last two match rows by, if not the primary key. The primary key of a new table.
        commit: `atomic` or `chunk`. An input that never ends needs `chunk`.
        load_id: A load whose ID was published before does nothing.
        only_new_files: Skip files that the table has had. The source must be given this sink, as `sink=`.
        new_columns: For input columns that the table lacks: `fail`, `add` or `ignore`. `add` also widens a column
            of integers whose type was inferred.
        widen: Columns of integers that `add` may widen too, although their type was declared.
        missing_columns: For table columns without a default that a file lacks: `allow`, or `fail` as replace does.
        allow_empty: Let `replace` empty the table when the input has no rows.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        types: SQL types by column, for columns that are created.
        date_format: Patterns such as `%d/%m/%Y`, for dates that are not ISO.
        timezone: The zone of times without an offset, and of `timestamp` columns that get times with one.
        rejects: The limit and file for bad rows, shared with the steps before this one.
        raise_on_refusal: False reports a refused load in the summary's `error`, instead of failing the job.
    """

    def __init__(
        self,
        url: str,
        table: str,
        *,
        mode: Mode = "append",
        key: str | Sequence[str] = (),
        commit: Commit = "atomic",
        load_id: str | None = None,
        only_new_files: bool = False,
        new_columns: NewColumns = "fail",
        widen: Sequence[str] = (),
        missing_columns: MissingColumns | None = None,
        allow_empty: bool = False,
        password: SecretReference | None = None,
        types: Mapping[str, str] | None = None,
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        self._address = Address.at(url, password)
        self._table = _destination(self._address, table, dict(types or {}))
        policy = Policy(
            mode=mode,
            key=(key,) if isinstance(key, str) else tuple(key),
            commit=commit,
            new_columns=new_columns,
            missing_columns=missing_columns or ("fail" if mode == "replace" else "allow"),
            load_id=load_id,
            only_new_files=only_new_files,
            allow_empty=allow_empty,
            widen=tuple(widen),
        )
        super().__init__(
            self._table, policy, Spelling.of(date_format, timezone), rejects, raise_on_refusal=raise_on_refusal
        )

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"server": str(self._address)}

    def _lineage(self, table: str) -> Sequence[str]:
        url = self._address.url
        server = ":".join(map(str, filter(None, [url.host, url.port])))
        return [url.get_backend_name(), server, url.database or "", table]


def _destination(address: Address, table: str, types: dict[str, str]) -> Destination:
    if not address.is_postgres:
        return SqlTable(address, Name(*split_table_name(table)), types)
    # Imported here, since psycopg would slow the start of every other load.
    from psycopg.conninfo import make_conninfo

    from connectors.postgres.catalog import TableName
    from connectors.postgres.connection import Server
    from connectors.postgres.session import PostgresTable

    url = address.url
    parameters = url.translate_connect_args(username="user", database="dbname")
    parameters |= {name: ",".join(values) for name, values in url.normalized_query.items()}
    return PostgresTable(Server.at(make_conninfo(**parameters), address.password), TableName.parse(table), types, None)
