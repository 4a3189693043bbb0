"""The GridDbRead transform."""

from dataclasses import dataclass
from typing import Any

from connectors.griddb.api import Address
from connectors.griddb.reading import ContainerTable
from connectors.polling import PolledRead
from connectors.polling.tables import Cursor, TableReader
from connectors.secrets import SecretReference
from connectors.sink import Sink
from transforms.rejects import Rejects


class GridDbRead(PolledRead):
    """Reads a collection or a time series, whole or only the rows that are new, in the order of its key.

    ::

        rows = p | GridDbRead("griddb://admin@host:8081/myCluster/public", "orders", password="env:GRIDDB_PASSWORD")

    New rows come at least once: their position is saved only after `sink` has delivered them.

    Args:
        url: The Web API, as `griddb://user@host:8081/CLUSTER/DATABASE`, with `griddb+https://`, or in full.
        table: The container, unless it ends the URL.
        incrementing_column: An integer that grows with each new row.
        timestamp_column: A time that each new or changed row gets. Both columns may be given.
        delay_seconds: Leave rows that are younger than this, by the worker's clock, for a later read.
        positions: The folder that remembers how far `sink` has been given the rows. Without it each job starts over.
        follow: Read again every `poll_seconds`, for ever. With neither column, that repeats the whole container.
        batched: Yield `pyarrow.RecordBatch`es instead of dicts.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        verify: The file of the CAs to trust, if not the usual ones.
        rejects: Shared with the later steps, so that these rows are in their counts. By default those of `sink`.
        sink: The one sink that these rows feed.
    """

    def __init__(
        self,
        url: str,
        table: str | None = None,
        *,
        incrementing_column: str | None = None,
        timestamp_column: str | None = None,
        delay_seconds: float = 0,
        positions: str | None = None,
        follow: bool = False,
        poll_seconds: float = 5,
        batched: bool = False,
        password: SecretReference | None = None,
        verify: bool | str = True,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        self._address = Address.at(url, table, password, verify)
        source = _Source(self._address, Cursor.of(incrementing_column, timestamp_column, delay_seconds, positions))
        super().__init__(source, positions, follow, poll_seconds, batched, rejects, sink)

    def display_data(self) -> dict[str, Any]:
        return {"server": str(self._address.endpoint), "table": self._address.container}


@dataclass(frozen=True)
class _Source:
    address: Address
    cursor: Cursor | None

    def open(self) -> TableReader:
        return TableReader(ContainerTable(self.address), self.cursor)
