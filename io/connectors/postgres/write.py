"""The PostgresWrite transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Server
from connectors.postgres.session import PostgresTable
from connectors.secrets import SecretReference
from connectors.staged import StagedWrite
from transforms.cast import Spelling
from transforms.rejects import Rejects


class PostgresWrite(StagedWrite):
    """Appends dicts, `beam.Row`s, named tuples or Arrow batches to a table: all of them, or none.

    ::

        result = rows | PostgresWrite("postgresql://db/shop", "orders", rejects=Rejects(limit="1%"))
        result.summary, result.rejects

    Workers copy rows into staging tables in parallel, and one transaction then publishes them. A bundle that is
    retried, or a job that is restarted, adds no duplicate. A missing table is created with types that lose nothing;
    an existing table's columns decide the conversion. A row with a value that does not convert exactly is saved as
    a reject, and more rejects than the limit, by default any, leave the table as it was.

    Args:
        url: A libpq URL or connection string. What it leaves out comes from libpq's usual places.
        table: `name` or `schema.name`. Put double quotes around a part that holds a dot.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        types: SQL types by column, for a table that is created.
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
        password: SecretReference | None = None,
        types: Mapping[str, str] | None = None,
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        self._table = PostgresTable(Server.at(url, password), TableName.parse(table), dict(types or {}))
        spelling = Spelling.of(date_format, timezone)
        super().__init__(self._table, spelling=spelling, rejects=rejects, raise_on_refusal=raise_on_refusal)

    def display_data(self) -> dict[str, Any]:
        return {"server": str(self._table.server), "table": self._table.table}
