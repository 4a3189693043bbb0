"""The PostgresRead transform."""

from typing import Any

from connectors.polling import PolledRead
from connectors.polling.tables import Cursor
from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Server
from connectors.postgres.reading import PostgresSource
from connectors.secrets import SecretReference
from connectors.sink import Sink
from transforms.errors import UsageError
from transforms.rejects import Rejects


class PostgresRead(PolledRead):
    """Reads a table or a query: whole and split across workers, or only the rows that are new since the last read.

    ::

        rows = p | PostgresRead("postgresql://db/shop", "orders")
        p | PostgresRead(url, "orders", incrementing_column="id", positions="state", batched=True, sink=write) | write

    Each range of a split read sees its own snapshot. New rows come in the order of their columns and at least once:
    their position is saved only after `sink` has delivered them, and stays behind transactions that are still writing.

    Args:
        url: A libpq URL or connection string.
        table: `name` or `schema.name`, of a table or a view.
        query: A SELECT to read instead. It runs in a read-only session.
        split_by: The column whose ranges the workers share. By default a column of the table's primary key.
        incrementing_column: An integer that grows with each new row.
        timestamp_column: A time that each new or changed row gets. Both columns may be given.
        delay_seconds: Leave rows that are younger than this for a later read.
        timezone: The zone of a `timestamp_column` that has none. By default the database's.
        positions: The folder that remembers how far `sink` has been given the rows. Without it each job starts over.
        follow: Read again every `poll_seconds`, for ever. With neither column, that repeats the whole table.
        batched: Yield `pyarrow.RecordBatch`es instead of dicts.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        rejects: Where rows go that Arrow cannot hold, such as a date before the year 1. By default those of `sink`.
        sink: The one sink that these rows feed.
    """

    def __init__(
        self,
        url: str,
        table: str | None = None,
        *,
        query: str | None = None,
        split_by: str | None = None,
        incrementing_column: str | None = None,
        timestamp_column: str | None = None,
        delay_seconds: float = 0,
        timezone: str | None = None,
        positions: str | None = None,
        follow: bool = False,
        poll_seconds: float = 5,
        batched: bool = False,
        password: SecretReference | None = None,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        if bool(table) == bool(query):
            raise UsageError("Name either a table or a query to read from PostgreSQL.")
        cursor = Cursor.of(incrementing_column, timestamp_column, delay_seconds, positions)
        name = TableName.parse(table) if table else None
        self._relation = PostgresSource(Server.at(url, password), name, query, split_by, cursor, timezone)
        super().__init__(self._relation, positions, follow, poll_seconds, batched, rejects, sink)

    def display_data(self) -> dict[str, Any]:
        return {"server": str(self._relation.server), "table": str(self._relation.table or "a query")}
