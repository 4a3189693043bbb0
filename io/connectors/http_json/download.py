"""Fetching all pages of one location. Its rows wait on the disk, so that it gives all of them or none."""

import hashlib
import pickle
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from urllib3.exceptions import InsecureRequestWarning

from connectors.endpoint import Endpoint
from connectors.http import Client
from connectors.http_json.paging import Paging
from connectors.json import Reading, read_stream
from connectors.monitor import monitor
from transforms.batch import LINE, Origin, origin_of, with_origin
from transforms.errors import LoadError
from transforms.step import Applied

_BYTES_IN_MEMORY = 256 << 10
_parsing = threading.Semaphore(2)  # Waiting for servers takes many threads, and parsing in them all would take memory.


@dataclass(frozen=True)
class Location:
    name: str
    source: str  # As messages show it. Sinks take rows in the order of their sources.
    endpoint: Endpoint


@dataclass(frozen=True)
class Settings:
    reading: Reading
    paging: Paging
    max_bytes: int
    max_pages: int


@dataclass
class Download:
    location: Location
    failure: str | None = None
    notes: set[str] = field(default_factory=set)
    _spool: IO[bytes] = field(default_factory=lambda: SpooledTemporaryFile(_BYTES_IN_MEMORY))  # noqa: SIM115
    _count: int = 0
    _lines: int = 0

    def blocks(self) -> Iterator[Applied]:
        with self._spool as spool:
            spool.seek(0)
            for _ in range(0 if self.failure else self._count):
                yield pickle.load(spool)

    def run(self, settings: Settings) -> "Download":
        if self.location.endpoint.verify is False:
            warnings.filterwarnings("ignore", category=InsecureRequestWarning)  # The summary says so, once.
            self.notes.add("Certificates were not checked where that is turned off.")
        try:
            with closing(Client(self.location.endpoint)) as client, SpooledTemporaryFile(_BYTES_IN_MEMORY) as body:
                self._pages(client, body, settings)
        except LoadError as error:
            message, source = str(error), self.location.source
            label = source.removesuffix(str(self.location.endpoint)).strip()
            self.failure = message if source in message or not label else f"{label}: {message}"
        if not self._count:  # A sink can still create its table, if later steps give it columns.
            origin = Origin(self.location.source, None, 1, 0, has_header=False)
            self._keep(Applied(0, with_origin(pa.record_batch({LINE: pa.array([], pa.int64())}), origin)))
        return self

    def _pages(self, client: Client, body: Any, settings: Settings) -> None:
        paging, source, digests = settings.paging, self.location.source, set[bytes]()
        url = paging.first(self.location.endpoint.url)
        for number in range(1, settings.max_pages + 1):
            monitor.check()
            reply = client.request("GET", url, into=body, most_bytes=settings.max_bytes)
            if reply.status == 404 and paging.style == "page" and number > 1:
                return
            reply.checked()
            if reply.status != 204 and not body.tell():
                raise LoadError(f"{source} answered with nothing, instead of JSON.")
            records = self._parse(body, settings.reading)
            body.seek(0)
            if records and (digest := hashlib.file_digest(body, "sha256").digest()) in digests:
                raise LoadError(f"Page {number:,} of {source} repeats an earlier one. Check the paging setting.")
            if records:
                digests.add(digest)
            if (following := paging.after(url, reply, body, records, self.notes)) is None:
                return
            url = following
        raise LoadError(f"{source} has more than the limit of {settings.max_pages:,} pages. Raise --max_pages.")

    def _parse(self, body: Any, reading: Reading) -> int:
        """Lines count on from page to page, which keeps the rows in order. Returns the number of records."""
        body.seek(0)
        records, before = 0, self._lines
        with _parsing:
            for block in read_stream(body, self.location.source, reading):
                monitor.check()
                self._keep(_shifted(block, before) if before else block)
                records += len(block.batch) + len(block.rejects)
                lines = [pc.max(block.batch[LINE]).as_py(), *(reject["line"] for reject in block.rejects)]
                self._lines = max(self._lines, *(before + (line or 0) for line in lines))
        return records

    def _keep(self, block: Applied) -> None:
        pickle.dump(block, self._spool, pickle.HIGHEST_PROTOCOL)
        self._count += 1


def _shifted(block: Applied, lines: int) -> Applied:
    batch, origin = block.batch, origin_of(block.batch)
    batch = batch.set_column(batch.schema.get_field_index(LINE), LINE, pc.add(batch[LINE], lines))
    batch = with_origin(batch, origin and replace(origin, first_line=origin.first_line + lines))
    return replace(block, batch=batch, rejects=[each | {"line": (each["line"] or 0) + lines} for each in block.rejects])
