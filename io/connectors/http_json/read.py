"""The HttpJsonRead transform."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors.endpoint import Endpoint
from connectors.follow import Follow, Polled
from connectors.http_json.download import Download, Location, Settings
from connectors.http_json.paging import Paging
from connectors.json import Reading
from connectors.monitor import monitor
from connectors.secrets import SecretReference
from connectors.sink import Sink, shared_rejects
from transforms.columns import AddConstant
from transforms.errors import LoadError, UsageError
from transforms.flatten import FlattenRecords
from transforms.json.values import json_rows
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs, route
from transforms.step import Applied
from transforms.tally import Tally

log = logging.getLogger("beamload")


class HttpJsonRead(beam.PTransform[PBegin, PCollection[Any]]):
    """Reads JSON from many web addresses at once, with all of their pages.

    ::

        records = p | HttpJsonRead("https://example.com/orders", records="data", paging="cursor:meta.next:after")

    A location gives all of its rows or none. One that fails does not stop the others: the sink that shares `rejects`
    stores theirs, and then fails with the reasons. With no `rejects`, a failure or a malformed record fails the job.
    A bundle that is retried asks the servers again.

    Args:
        urls: One address or several, or a mapping from each location's name to its address or `Endpoint`.
        batched: Yield `pyarrow.RecordBatch`es, with nested values as JSON text. This is the fast way.
        records: The dotted path of the record, or of an array of records, in each answer.
        flatten: Flattens while it reads, which saves the second parse that a step of its own takes.
        paging: `link` follows the Link header, `next:FIELD` an address in the answer, `cursor:FIELD:PARAMETER` a
            cursor in it, and `page:PARAMETER` counts up to an empty page. `none` reads one page.
        location_column: A column for each row's location: its name, or else its address without the query.
        http_headers: Headers that hold no secret.
        secret_headers: Headers whose values are `env:NAME`, `file:PATH` or a `beam.Secret`.
        bearer: Such a reference to a token.
        password: Such a reference to the password of the address's user.
        verify: The file of the CAs to trust, or False to trust any certificate.
        timeout: Seconds to connect, and between two parts of an answer.
        retry_seconds: How long to repeat a request after temporary failures. A longer Retry-After fails it at once.
        parallel: How many locations to read at a time.
        max_bytes: The limit of one answer, once decompressed.
        max_pages: The limit of one location's pages.
        follow: Read the locations again and again. A failure is then logged, and the next poll tries again.
        poll_seconds: The time between two polls.
        rejects: Where bad records go. By default those of `sink`.
        sink: The one sink that these locations feed.
    """

    def __init__(
        self,
        urls: str | Sequence[str] | Mapping[str, str | Endpoint],
        *,
        batched: bool = False,
        records: str | None = None,
        flatten: FlattenRecords | None = None,
        paging: str = "link",
        location_column: str | None = None,
        http_headers: Mapping[str, str] | None = None,
        secret_headers: Mapping[str, SecretReference] | None = None,
        bearer: SecretReference | None = None,
        password: SecretReference | None = None,
        verify: bool | str = True,
        timeout: float = 30,
        retry_seconds: float = 60,
        parallel: int = 64,
        max_bytes: int = 1 << 30,
        max_pages: int = 10_000,
        follow: bool = False,
        poll_seconds: float = 60,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        super().__init__()
        if min(parallel, max_bytes, max_pages) < 1:
            raise UsageError("parallel, max_bytes and max_pages must each be at least 1.")
        self._rejects = shared_rejects(rejects, sink)
        shared = {"headers": http_headers or {}, "secret_headers": secret_headers or {}, "bearer": bearer}
        self._locations = _locations(
            urls, shared | {"password": password, "verify": verify, "timeout": timeout, "patience": retry_seconds}
        )
        settings = Settings(Reading.of(records, flatten), Paging.parse(paging), max_bytes, max_pages)
        self._reader = _Read(
            self._locations, settings, location_column, parallel, batched, follow, collects=self._rejects is not None
        )
        self._polls = Follow(_poll, poll_seconds) if follow else None
        self._spread = sink.spread() if sink else None

    @property
    def sources(self) -> list[str]:
        """Each location, as its batches' origins and its rejects name it."""
        return [each.source for each in self._locations]

    def display_data(self) -> dict[str, Any]:
        return {"urls": ", ".join(dict.fromkeys(str(each.endpoint) for each in self._locations))}

    def expand(self, begin: PBegin) -> PCollection[Any]:
        polls = begin | (self._polls or beam.Impulse())
        if self._spread and not self._polls:
            polls |= self._spread
        read = polls | "Read" >> beam.ParDo(self._reader).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        return data

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Reject]]]:
        """Read every batch and its rejects in this process, with no pipeline."""
        tally = Tally("HttpJsonRead")
        yield from ((block.batch, block.rejects) for block in self._reader.blocks(tally))
        if tally.failures:
            raise LoadError(" ".join(tally.failures))


def _locations(urls: str | Sequence[str] | Mapping[str, str | Endpoint], shared: Mapping[str, Any]) -> list[Location]:
    given = (
        urls.items()
        if isinstance(urls, Mapping)
        else [("", url) for url in ([urls] if isinstance(urls, str) else urls)]
    )
    if not given:
        raise UsageError("HttpJsonRead needs an address.")
    locations = []
    for number, (name, url) in enumerate(given, 1):
        endpoint = url if isinstance(url, Endpoint) else Endpoint.at(url, **shared)
        # The number tells apart addresses that differ only in their query, and puts their rows in the order given.
        place = f"#{number:0{len(str(len(given)))}} " * (len(given) > 1) + f"(location {name}) " * (name != "")
        locations.append(Location(str(name or endpoint), f"{place}{endpoint}", endpoint))
    return locations


def _poll(_: Any) -> Polled:
    return Polled([None])


class _Read(beam.DoFn):
    def __init__(
        self,
        locations: Sequence[Location],
        settings: Settings,
        location_column: str | None,
        parallel: int,
        batched: bool,
        follow: bool,
        *,
        collects: bool,
    ) -> None:
        self._locations = locations
        self._settings = settings
        self._location_column = location_column
        self._parallel = parallel
        self._batched = batched
        self._follow = follow
        self._collects = collects

    def process(self, _: Any) -> Iterator[Any]:
        tally = Tally("HttpJsonRead", is_source=True, wanted=set(self._settings.reading.wanted))
        for block in self.blocks(tally):
            monitor.advance(size=0, rows=len(block.batch) + len(block.rejects) + block.skipped)
            yield from (route(reject, collected=self._collects) for reject in block.rejects)
            yield from [block.batch] if self._batched else json_rows(block.batch)
        if self._follow:
            for failure in tally.failures:
                log.warning("%s The next poll tries again.", failure)
        elif tally.failures and not self._collects:
            raise LoadError(" ".join(tally.failures))
        yield TaggedOutput(TALLIES, tally)

    def blocks(self, tally: Tally) -> Iterator[Applied]:
        """In the order of the locations, which a sink without staging then keeps too."""
        pool = ThreadPoolExecutor(self._parallel, "beamload-http")
        try:
            for download in pool.map(lambda location: Download(location).run(self._settings), self._locations):
                monitor.check()
                tally.failures += [download.failure] if download.failure else []
                tally.notes |= download.notes
                for block in download.blocks():
                    block.count_in(tally)
                    if column := self._location_column:
                        located = AddConstant(column, download.location.name).apply(block.batch)
                        block = replace(block, batch=located.batch)
                    yield block
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
