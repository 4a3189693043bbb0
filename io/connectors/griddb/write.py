"""The GridDbWrite transform."""

from collections.abc import Mapping, Sequence
from typing import Any

from connectors.direct import DirectWrite
from connectors.griddb.api import Address
from connectors.griddb.design import Design
from connectors.griddb.sender import ContainerDestination
from connectors.secrets import SecretReference
from transforms.cast import Spelling
from transforms.rejects import Rejects


class GridDbWrite(DirectWrite):
    """Writes dicts, `beam.Row`s, named tuples or Arrow batches to a collection or a time series.

    ::

        rows | GridDbWrite("griddb://admin@host:8081/myCluster/public", "orders", key="id", password="env:PASSWORD")

    Rows appear as they are sent, and a failure keeps them. A row replaces the one that has its key, so a retry
    changes nothing; without a key, a retry can repeat rows. Rows of one input that replace each other count as
    skipped. A value that its column cannot hold exactly is a reject.

    A missing container is created from the first batch. Text becomes STRING unless `types` says otherwise.

    Args:
        url: The Web API, as `griddb://user@host:8081/CLUSTER/DATABASE`, with `griddb+https://`, or in full.
        table: The container, unless it ends the URL.
        key: The row key of a container that is created, which otherwise has none. The columns of a composite key.
        time_series: Create a time series, whose `key` holds the times.
        types: GridDB's types by column, such as `LONG` or `TIMESTAMP(6)`, for a container that is created.
        date_format: Patterns such as `%d/%m/%Y`, for dates that are not ISO.
        timezone: The zone of times without an offset. By default UTC.
        password: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        verify: The file of the CAs to trust, if not the usual ones.
        rejects: The limit and file for bad rows, shared with the steps before this one.
        raise_on_refusal: False reports a failure in the summary's `error`, instead of failing the job.
    """

    def __init__(
        self,
        url: str,
        table: str | None = None,
        *,
        key: str | Sequence[str] = (),
        time_series: bool = False,
        types: Mapping[str, str] | None = None,
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        password: SecretReference | None = None,
        verify: bool | str = True,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        self.address = Address.at(url, table, password, verify)
        kinds = {name: kind.upper() for name, kind in (types or {}).items()}
        design = Design((key,) if isinstance(key, str) else tuple(key), time_series, kinds)
        destination = ContainerDestination(self.address, design, Spelling.of(date_format, timezone))
        super().__init__(destination, rejects, raise_on_refusal=raise_on_refusal)

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"server": str(self.address.endpoint)}
