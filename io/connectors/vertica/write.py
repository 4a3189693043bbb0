"""The VerticaCopyWrite transform."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from apache_beam.pvalue import PCollection

from connectors.secrets import SecretReference
from connectors.staged import StagedWrite
from connectors.staged.policy import MissingColumns, Mode, NewColumns, Policy
from connectors.vertica.names import TableName
from connectors.vertica.payload import JsonPayload
from connectors.vertica.server import Server
from connectors.vertica.session import ATOMIC_ONLY, VerticaTable
from connectors.vertica.settings import ColumnOptions, Settings, one_of
from transforms.cast import Spelling
from transforms.cast.spelling import zone_named
from transforms.errors import UsageError
from transforms.rejects import Rejects
from transforms.step import Step

_MODES = {"insert": "append", "drop_insert": "replace"}


class VerticaCopyWrite(StagedWrite):
    """Writes dicts, `beam.Row`s, named tuples or Arrow batches to a Vertica table: all of them, or none.

    ::

        result = rows | VerticaCopyWrite("vertica://dbadmin@db/vdb", "orders", password="env:VERTICA_PASSWORD")
        result.summary, result.rejects

    Workers COPY rows into staging tables in parallel, and one commit or rename then publishes them. A bundle that is
    retried, or a job that is restarted, adds no duplicate. A missing table is created with types that fit the data.
    A row that does not convert exactly, or that COPY rejects, is saved with its reason, and no string is ever cut.
    More rejects than the limit, by default any, leave the table as it was.

    The options of Embulk's Vertica output have the same names here.

    Args:
        url: `vertica://user@host:5433/database`. Its query can hold the TLS and node options.
        table: `name` or `schema.name`.
        host, port, user, database: Instead of the URL's. By default localhost, 5433 and vdb.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        schema: By default public.
        mode: `insert` (or `append`), `replace`, `drop_insert`, `upsert` or `skip_existing`. `replace` keeps the table
            with its grants, and `drop_insert` puts a new one in its place.
        copy_mode: `AUTO`, `DIRECT` or `TRICKLE`.
        pool: The most COPY statements that one worker process runs at a time. By default each thread runs one.
        abort_on_error: True allows no reject. False allows any number, unless `rejects` sets a limit.
        compress: `UNCOMPRESSED` or `GZIP`.
        reject_on_materialized_type_error: False stores NULL for a value that does not fit its column's type.
        default_timezone: The zone of times without an offset, and of TIMESTAMP columns. A name, or such as `+09:00`.
        column_options: By column, any of `type`, `value_type`, `timestamp_format` and `timezone`.
        json_payload: Each row's first column is a JSON object, and its keys are the columns to load.
        resource_pool: The pool of every session.
        write_timeout: Seconds after which a COPY that makes no progress is given up and sent again.
        tlsmode: `disable`, `prefer`, `require`, `verify-ca` or `verify-full`. By default the last if there is a
            `tls_cafile`, and otherwise `prefer`.
        tls_cafile, tls_certfile, tls_keyfile: Paths on the workers.
        backup_server_node: `host` or `host:port` of the nodes to try when the first does not answer.
        connection_load_balance: Let the server choose a node for each session.
        key, load_id, only_new_files, new_columns, missing_columns, allow_empty, staging_schema, types, date_format,
            rejects, raise_on_refusal: As for `PostgresWrite`. A key needs no constraint.
    """

    def __init__(
        self,
        url: str | None = None,
        table: str | None = None,
        *,
        host: str | None = None,
        port: int | None = None,
        user: str | None = None,
        password: SecretReference | None = None,
        database: str | None = None,
        schema: str | None = None,
        mode: str = "insert",
        copy_mode: str = "AUTO",
        pool: int | None = None,
        abort_on_error: bool | None = None,
        compress: str = "UNCOMPRESSED",
        reject_on_materialized_type_error: bool = True,
        default_timezone: str = "UTC",
        column_options: Mapping[str, Mapping[str, str]] | None = None,
        json_payload: bool = False,
        resource_pool: str | None = None,
        write_timeout: float | None = None,
        tlsmode: str | None = None,
        tls_cafile: str | None = None,
        tls_certfile: str | None = None,
        tls_keyfile: str | None = None,
        backup_server_node: str | Sequence[str] | None = None,
        connection_load_balance: bool | None = None,
        key: str | Sequence[str] = (),
        load_id: str | None = None,
        only_new_files: bool = False,
        new_columns: NewColumns = "fail",
        missing_columns: MissingColumns | None = None,
        allow_empty: bool = False,
        staging_schema: str | None = None,
        types: Mapping[str, str] | None = None,
        date_format: str | Sequence[str] = (),
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        if not table:
            raise UsageError("Name the table.")
        mode = one_of("mode", mode, "insert", "append", "replace", "drop_insert", "upsert", "skip_existing")
        if abort_on_error and rejects and rejects.limit.text not in ("0", "0%"):
            raise UsageError(f"abort_on_error allows no reject, but the limit is {rejects.limit.text}. Leave one out.")
        columns = {name: ColumnOptions.checked(name, {"type": text}) for name, text in (types or {}).items()}
        for name, given in (column_options or {}).items():
            options = ColumnOptions.checked(name, given)
            columns[name] = replace(options, type=options.type or (types or {}).get(name))
        server = Server.at(
            url,
            password,
            host=host,
            port=port,
            user=user,
            database=database,
            tlsmode=tlsmode,
            tls_cafile=tls_cafile,
            tls_certfile=tls_certfile,
            tls_keyfile=tls_keyfile,
            backup_server_node=backup_server_node,
            connection_load_balance=connection_load_balance,
        )
        settings = Settings(
            recreate=mode == "drop_insert",
            copy_mode=one_of("copy_mode", copy_mode, "AUTO", "DIRECT", "TRICKLE"),
            pool=pool,
            abort_on_error=bool(abort_on_error),
            compress=one_of("compress", compress, "UNCOMPRESSED", "GZIP"),
            reject_on_materialized_type_error=reject_on_materialized_type_error,
            zone=zone_named(default_timezone),
            columns=columns,
            resource_pool=resource_pool,
            write_timeout=write_timeout,
            staging_schema=staging_schema,
        )
        policy = Policy(
            mode=cast(Mode, _MODES.get(mode, mode)),
            key=(key,) if isinstance(key, str) else tuple(key),
            new_columns=new_columns,
            missing_columns=missing_columns or ("fail" if mode == "replace" else "allow"),
            load_id=load_id,
            only_new_files=only_new_files,
            allow_empty=allow_empty,
        )
        self._table = VerticaTable(server, TableName.parse(table, schema), settings)
        super().__init__(
            self._table,
            policy,
            Spelling.of(date_format, default_timezone),
            rejects or Rejects("100%" if abort_on_error is False else 0),
            raise_on_refusal=raise_on_refusal,
        )
        self._json_payload = json_payload

    @property
    def own_steps(self) -> Sequence[Step]:
        return [JsonPayload(self.rejects)] if self._json_payload else []

    def expand(self, rows: PCollection[Any]) -> Any:
        if not rows.is_bounded:
            raise UsageError(ATOMIC_ONLY)
        return super().expand(rows)

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"server": str(self._table.server)}

    def _lineage(self, table: str) -> Sequence[str]:
        stated, name = self._table.server.parameters, self._table.name
        return ["vertica", f"{stated['host']}:{stated['port']}", stated["database"], name.schema, name.name]
