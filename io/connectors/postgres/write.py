"""The PostgresWrite transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from apache_beam.pvalue import PCollection

from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Server
from connectors.postgres.functions import Functions
from connectors.postgres.offsets import OffsetLedger
from connectors.postgres.session import PostgresTable
from connectors.secrets import SecretReference
from connectors.staged import StagedWrite
from connectors.staged.policy import Commit, MissingColumns, Mode, NewColumns, Policy
from transforms.cast import Spelling
from transforms.columns import Select
from transforms.errors import UsageError
from transforms.rejects import Rejects


class PostgresWrite(StagedWrite):
    """Writes dicts, `beam.Row`s, named tuples or Arrow batches to a table: by default all of them, or none.

    ::

        result = rows | PostgresWrite("postgresql://db/shop", "orders", mode="upsert", rejects=Rejects(limit="1%"))
        result.summary, result.rejects

    Workers copy rows into staging tables in parallel, and one transaction then publishes them. A bundle that is
    retried, or a job that is restarted, adds no duplicate. A missing table is created with types that lose nothing;
    an existing table's columns decide the conversion. A row that does not convert exactly, or that the server
    refuses, is saved as a reject. More rejects than the limit, by default any, leave the table as it was.

    With `commit="chunk"` rows appear as they load, and a failure keeps them. A file's batches then arrive exactly
    once, and a rerun resumes. Other rows arrive at least once, or exactly once in a mode that matches them by key.

    Args:
        url: A libpq URL or connection string. What it leaves out comes from libpq's usual places.
        table: `name` or `schema.name`. Put double quotes around a part that holds a dot.
        mode: `append`, `replace`, `upsert` or `skip_existing`.
        key: The columns that the last two match rows by, if not the primary key. The primary key of a new table.
        commit: `atomic` or `chunk`. An input that never ends needs `chunk`.
        load_id: A load whose ID was published before does nothing.
        only_new_files: Skip files that the table has had. The source must be given this sink, as `sink=`.
        new_columns: For input columns that the table lacks: `fail`, `add` or `ignore`.
        missing_columns: For table columns without a default that a file lacks: `allow`, or `fail` as replace does.
        allow_empty: Let `replace` empty the table when the input has no rows.
        staging_schema: Where the load keeps its own tables, if not beside the target.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        types: SQL types by column, for columns that are created.
        date_format: Patterns such as `%d/%m/%Y`, for dates that are not ISO.
        timezone: The zone of times without an offset, and of `timestamp` columns that get times with one.
        column_names: The only columns to write, each as `name:cast` or `name:function`. The values of the second kind
            are calls with literal arguments, such as `ST_GeomFromText('POINT(1 2)', 4326)`.
        allowed_functions: What such values may call, besides the common constructors of geometry and time.
        bulk_size: The most rows that are sent at a time, and with `commit="chunk"` committed at a time.
        hosts: Servers as `host:port`, instead of the URL's. The first that takes writes is used.
        pool_size: The most connections that write at once, instead of `--max_connections`.
        pool_name: Starts each connection's `application_name`.
        rejects: The limit and file for bad rows, shared with the steps before this one.
        raise_on_refusal: False reports a refused load in the summary's `error`, instead of failing the job. A runner
            that restarts failed jobs then does not repeat it.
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
        missing_columns: MissingColumns | None = None,
        allow_empty: bool = False,
        staging_schema: str | None = None,
        password: SecretReference | None = None,
        types: Mapping[str, str] | None = None,
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        column_names: Sequence[str] = (),
        allowed_functions: Sequence[str] = (),
        bulk_size: int | None = None,
        hosts: str | Sequence[str] = (),
        pool_size: int | None = None,
        pool_name: str | None = None,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        if pool_size is not None and not (isinstance(pool_size, int) and pool_size > 0):
            raise UsageError("pool_size is a number of connections, at least 1.")
        self._most_connections = pool_size
        self._columns, functions = Functions.of(column_names, allowed_functions)
        server = Server.at(url, password, hosts, pool_name)
        # A head start takes a connection of its own.
        self._table = PostgresTable(
            server, TableName.parse(table), dict(types or {}), staging_schema, functions, not pool_size
        )
        policy = Policy(
            mode=mode,
            key=(key,) if isinstance(key, str) else tuple(key),
            commit=commit,
            new_columns=new_columns,
            missing_columns=missing_columns or ("fail" if mode == "replace" else "allow"),
            load_id=load_id,
            only_new_files=only_new_files,
            allow_empty=allow_empty,
            bulk_size=bulk_size,
        )
        super().__init__(
            self._table, policy, Spelling.of(date_format, timezone), rejects, raise_on_refusal=raise_on_refusal
        )

    def expand(self, rows: PCollection[Any]) -> Any:
        return super().expand(rows | Select(self._columns, rejects=self.rejects) if self._columns else rows)

    def offset_ledger(self) -> OffsetLedger:
        table = self._table
        return OffsetLedger(table.server, table.name, table.staging_schema, from_start=self._policy.mode == "replace")

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"server": str(self._table.server)}

    def _lineage(self, table: str) -> Sequence[str]:
        stated = self._table.server.parameters
        address = f"{stated.get('host', 'localhost')}:{stated.get('port', 5432)}"
        return ["postgresql", address, stated.get("dbname", ""), self._table.name.schema or "", self._table.name.name]
