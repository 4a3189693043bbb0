"""The graph of a direct write."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from connectors.direct.destination import Destination
from connectors.direct.load import DirectLoad
from connectors.direct.writer import CappedBatcher, Write
from connectors.lanes import SinkOptions
from connectors.sink import Sink, runs_in_process, temp_folder
from transforms.errors import UsageError
from transforms.rejects import Rejects
from transforms.rows import Batcher


class DirectWrite(Sink):
    """Sends rows as they come, at least once. A bundle ends only when the server has answered for all of its rows.

    Once the rejects pass their limit nothing more is sent, starting with the batch that passed it. On an input that
    ends, a limit that is a share is judged at the end.

    Args:
        in_flight: How many parcels one worker has on their way at once. With 1 they arrive in order.
        flush_interval: The most seconds that a row waits for others to share its batch, in a bundle that stays open.
        raise_on_refusal: False reports a failure in the summary's `error`, with true counts, instead of failing the
            job. On an input that never ends the bundle fails all the same, so that the runner brings it again.
    """

    def __init__(
        self,
        destination: Destination,
        rejects: Rejects | None,
        *,
        raise_on_refusal: bool,
        in_flight: int = 1,
        flush_interval: float | None = 1.0,
        batcher: Callable[[], Batcher] = CappedBatcher,
    ) -> None:
        super().__init__(rejects, raise_on_refusal=raise_on_refusal)
        if in_flight < 1 or not (flush_interval is None or flush_interval > 0):
            raise UsageError("--in_flight and --flush_interval must be above 0.")
        self._destination = destination
        self._in_flight = self._connections_each = in_flight
        self._flush_interval = flush_interval
        self._batcher = batcher

    def display_data(self) -> dict[str, Any]:
        return super().display_data() | {"table": self._destination.table, "in_flight": self._in_flight}

    def new_load(self, *, folder: str | None = None, in_process: bool = False) -> DirectLoad:
        file = self._reject_file(self._destination.table, secrets.token_hex(8), folder)
        return DirectLoad(
            self._destination, self.rejects.limit, file, in_process, self._in_flight, self._flush_interval
        )

    def expand(self, rows: PCollection[Any]) -> Any:
        """Returns a `WriteResult`. Beam would take that annotation for a type hint, and warn."""
        self._note_if_saved(rows)
        load = self.new_load(folder=temp_folder(rows), in_process=runs_in_process(rows))
        load = replace(load, in_flight=min(load.in_flight, rows.pipeline.options.view_as(SinkOptions).max_connections))
        writer = Write(
            load, self._batcher, bounded=rows.is_bounded, raises=self._raise_on_refusal or not rows.is_bounded
        )
        return self._write(rows, load, writer, "Conclude" >> beam.Map(_conclude, load))


def _conclude(outputs: Any, load: DirectLoad) -> Any:
    return load.conclude(outputs)
