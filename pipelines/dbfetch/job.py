"""The job that fetches each model's locations into its table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import apache_beam as beam

from connectors.endpoint import Endpoint
from connectors.http_json import HttpJsonRead
from connectors.sink import WriteResult
from connectors.sql import SqlWrite
from connectors.sql.database import Address
from connectors.summary import with_failures
from pipelines.dbfetch.ini import Feed, Ini, Location
from pipelines.dbfetch.options import FetchOptions
from pipelines.destinations.sql import without_password
from pipelines.job import Job
from pipelines.passwords import as_reference, without_url_password
from pipelines.runner import Runner
from transforms import Rejects, UsageError
from transforms.column_types import FLOAT
from transforms.feed_model import LOCATION, ApplyModel, flatten_listed

if TYPE_CHECKING:
    from pipelines.dbfetch.announce import Announcer


def plan(options: FetchOptions, beam_flags: Sequence[str]) -> Job:
    options.pick("model", "config", "models", "max_rejects", "rejects")
    runner = Runner(options.runner, beam_flags)
    feeds = Ini(options.config, options.models).feeds(options.model)
    if options.rejects and len(feeds) > 1:
        raise UsageError("--rejects holds one model's rows. Name one model, or leave it out: each then gets a file.")
    if options.pick("new_columns").get("new_columns", "fail") not in ("fail", "add", "ignore"):
        raise UsageError(f"--new_columns is one of fail, add, ignore, not {options.new_columns!r}.")
    fetches = {feed.name: _Fetch(feed, options, runner) for feed in feeds}
    return Job(runner, lambda pipeline: [fetch.add_to(pipeline, name) for name, fetch in fetches.items()])


class _Fetch:
    def __init__(self, feed: Feed, options: FetchOptions, runner: Runner) -> None:
        model = feed.model
        # A reading that is not stored now may never be offered again, so a bad row does not hold back the good ones.
        rejects = Rejects(options.max_rejects or "100%", options.rejects)
        self._rejects_fail = not options.max_rejects
        with _at(feed.place):
            url, password = without_password(feed.connection, runner)
            self._write = SqlWrite(
                url,
                model.table,
                mode="skip_existing",
                key=model.key,
                new_columns="add",
                widen=[name for name, column_type in model.fields.items() if column_type == FLOAT],
                password=password,
                types={name: column_type.name for name, column_type in model.fields.items()},
                timezone="UTC",
                rejects=rejects,
                raise_on_refusal=False,
            )
        endpoints = {location.id: _endpoint(location, options, runner) for location in feed.locations}
        with _at(feed.place):
            self._read = HttpJsonRead(
                endpoints,
                batched=True,
                records=feed.records,
                flatten=flatten_listed(model.flattened),
                paging=feed.paging,
                location_column=LOCATION,
                sink=self._write,
                **options.pick("parallel", "max_bytes", "max_pages"),
            )
        self._model = ApplyModel(
            model.fields,
            model.key,
            dates=model.dates,
            truncated=model.truncated,
            undefined="ignore" if model.delete_undef else options.new_columns or "fail",
            rejects=rejects,
            **options.pick("null"),
        )
        self._announcer = None
        if any(location.mqtt for location in feed.locations):
            self._announcer = _announcer(feed, Address.at(url, password), self._read.sources, runner)

    def add_to(self, pipeline: beam.Pipeline, name: str) -> WriteResult:
        batches = pipeline | f"{name}: read" >> self._read | f"{name}: model" >> self._model
        if self._announcer:
            result = self._announcer.write(batches, name, self._write)
        else:
            result = batches | f"{name}: write" >> self._write
        if not self._rejects_fail:
            return result
        return replace(result, summary=result.summary | f"{name}: check" >> beam.Map(_fail_if_rejected))


def _endpoint(location: Location, options: FetchOptions, runner: Runner) -> Endpoint:
    with _at(location.place):
        if not location.url:
            raise UsageError("It lacks url. Add it.")
        bearer = as_reference(location.bearer, runner)
        url, password = without_url_password(location.url, runner)
        waits = options.pick("timeout") | {"patience": options.pick("retry_seconds").get("retry_seconds")}
        return Endpoint.at(url, bearer=bearer, password=password, verify=location.ssl_verify, **waits)


def _announcer(feed: Feed, address: Address, sources: Sequence[str], runner: Runner) -> "Announcer":
    from connectors.mqtt import Topic  # Only a feed with a topic needs paho-mqtt.
    from pipelines.dbfetch.announce import Announcer, Outlet

    outlets = {}
    for source, location in zip(sources, feed.locations, strict=True):
        with _at(location.place):
            url, password = without_url_password(location.mqtt or "", runner)
            topic = Topic.at(url, location.mqtt_ca, password) if url else None
        outlets[source] = Outlet(location.id, topic, location.mqtt_escape_q)
    return Announcer(address, feed.model, outlets)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def _fail_if_rejected(summary: Any) -> Any:
    count = summary["rejected"]
    if not count or (summary["error"] and "failures" not in summary):
        return summary
    problem = (
        f"{count:,} of {summary['read']:,} rows for {summary['table']} {'was' if count == 1 else 'were'} rejected."
    )
    return with_failures(summary, [f"{problem} To accept that, give --max_rejects."])
