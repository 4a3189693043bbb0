"""The OpenTsdbWrite transform."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, get_args

from connectors.direct import DirectWrite
from connectors.direct.writer import CappedBatcher
from connectors.endpoint import Endpoint
from connectors.opentsdb.functions import CallingBatcher, MapperFunction
from connectors.opentsdb.mapper import OpenTsdbMapper
from connectors.opentsdb.sender import SeriesDestination
from connectors.opentsdb.server import Answer, PutOptions
from connectors.secrets import SecretReference
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.rejects import Rejects

Mapper = OpenTsdbMapper | Mapping[str, Any] | MapperFunction

_PORT = 4242


class OpenTsdbWrite(DirectWrite):
    """Writes dicts, `beam.Row`s, named tuples or Arrow batches to OpenTSDB as points, at least once.

    ::

        points | OpenTsdbWrite("opentsdb://host:4242")  # Each has a metric, timestamp, value and tags.
        rows | OpenTsdbWrite(url, timestamp="taken_at", metrics=["temperature", "humidity"], tags=["room"])

    A row counts as written once the server has confirmed all its points. Temporary failures are retried with the same
    bytes, which is harmless. A row that fails a check, that the server refuses, or that gives a series a second value
    for one instant within a bundle is saved as a reject. Past the reject limit, by default at the first, nothing more
    is sent and the bundle or job fails. OpenTSDB has no transactions, so what was sent before stays.

    Args:
        url: `opentsdb://host[:4242]`, `opentsdb+https://host[:443]`, or an HTTP URL. It may have a user and a path.
        mappers: One or several of: an `OpenTsdbMapper`, a dict of its arguments, or a function from a row to none, one
            or several dicts with `metric`, `timestamp`, `value` and `tags`.
        timestamp: The field with the time. This and the next four make a mapper, when there is only one.
        metrics: For wide rows, the fields that each give a point, or a mapping from them to their metrics' names.
        tags: The fields that each give a tag, or a mapping from them to their tags' keys.
        fixed_tags: Tags that every point gets.
        metric_prefix: Put before each metric's name.
        integers: The metrics that hold 64-bit integers, as names or patterns such as `net.*`. All others hold floats.
        date_format: Patterns such as `%d/%m/%Y %H:%M`, for times that are not ISO.
        timezone: The zone of times without an offset.
        truncate_timestamps: Cut times to milliseconds, rather than reject finer ones.
        batch_size: The most points in one request.
        flush_interval: The most seconds that a row waits for others to share its request.
        in_flight: How many requests each worker has on their way at once.
        sync: Wait until HBase has the points. Without it they count as written once the server has queued them.
        sync_timeout: The seconds that the server waits for HBase before it reports a timeout.
        answer: What to ask the server for: `details`, `summary` or `none`. A request that had failures is sent again
            for its details.
        gzip: Compress requests.
        request_bytes: The largest request. By default what the server's settings allow, or else 8,192.
        timeout: The seconds to wait for the server, on top of `sync_timeout`.
        retry_seconds: How long temporary failures of one request are retried.
        password: For the URL's user: `env:NAME`, `file:PATH` or a `beam.Secret`, resolved on each worker.
        bearer: A token, given in the same way.
        verify: The file of the CAs to trust, or False to trust any certificate.
        client_certificate: A file with the client's certificate and key.
        rejects: The limit and file for bad rows, shared with the steps before this one.
        raise_on_refusal: False reports a failed load in the summary's `error`, instead of failing the job.
    """

    def __init__(
        self,
        url: str,
        mappers: Mapper | Sequence[Mapper] = (),
        *,
        timestamp: str | None = None,
        metrics: str | Sequence[str] | Mapping[str, str] = (),
        tags: str | Sequence[str] | Mapping[str, str] = (),
        fixed_tags: Mapping[str, str] | None = None,
        metric_prefix: str = "",
        integers: str | Sequence[str] = (),
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        truncate_timestamps: bool = False,
        batch_size: int = 15_000,
        flush_interval: float = 1.0,
        in_flight: int = 16,
        sync: bool = True,
        sync_timeout: float = 30,
        answer: Answer = "details",
        gzip: bool = True,
        request_bytes: int | None = None,
        timeout: float = 10,
        retry_seconds: float = 120,
        password: SecretReference | None = None,
        bearer: SecretReference | None = None,
        verify: bool | str = True,
        client_certificate: str | None = None,
        rejects: Rejects | None = None,
        raise_on_refusal: bool = True,
    ) -> None:
        if answer not in get_args(Answer):
            raise UsageError(f"--answer is one of {', '.join(get_args(Answer))}, not {answer!r}.")
        if batch_size < 1 or not timeout > 0 or not sync_timeout >= 0.001 or (request_bytes or 1) < 1:
            raise UsageError("--batch_size, --timeout, --sync_timeout and --request_bytes must be above 0.")
        one = {"timestamp": timestamp, "metrics": metrics, "tags": tags}
        declared, functions = _sorted_out(mappers, one | {"fixed_tags": fixed_tags, "metric_prefix": metric_prefix})
        endpoint = Endpoint.at(
            _http_url(url),
            password=password,
            bearer=bearer,
            verify=verify,
            certificate=client_certificate,
            timeout=timeout + sync_timeout * sync,
            patience=retry_seconds,
        )
        destination = SeriesDestination(
            endpoint,
            PutOptions(sync, sync_timeout, answer, gzip, request_bytes),
            declared,
            bool(functions),
            (integers,) if isinstance(integers, str) else tuple(integers),
            Spelling.of(date_format, timezone),
            truncate_timestamps,
            batch_size,
            in_flight,
        )
        super().__init__(
            destination,
            rejects,
            raise_on_refusal=raise_on_refusal,
            in_flight=in_flight,
            flush_interval=flush_interval,
            batcher=partial(partial(CallingBatcher, functions) if functions else CappedBatcher, batch_size),
        )


def _sorted_out(
    mappers: Mapper | Sequence[Mapper], one: Mapping[str, Any]
) -> tuple[list[OpenTsdbMapper], list[MapperFunction]]:
    given = {name: value for name, value in one.items() if value}
    if mappers and given:
        raise UsageError(f"With mappers, give {next(iter(given))} to each of them instead.")
    listed = (mappers or [given]) if isinstance(mappers, Sequence) else [mappers]
    try:
        made = [OpenTsdbMapper(**each) if isinstance(each, Mapping) else each for each in listed]
    except TypeError as error:
        raise UsageError(f"{error}.") from None
    if not all(isinstance(each, OpenTsdbMapper) or callable(each) for each in made):
        raise UsageError("A mapper is an OpenTsdbMapper, a dict of its arguments, or a function.")
    return [each for each in made if isinstance(each, OpenTsdbMapper)], [each for each in made if callable(each)]


def _http_url(url: str) -> str:
    url = re.sub(r"(?i)^opentsdb://((?:[^/]*@)?(?:[^/:@]+|\[[^/]*\]))(?=/|$)", rf"http://\1:{_PORT}", url)
    url = re.sub(r"(?i)^opentsdb(?:\+(https?))?://", lambda found: f"{found[1] or 'http'}://", url)
    if "?" in url or "#" in url:
        raise UsageError("The address takes no parameters. Percent-encode any ? or # in a password.")
    return url.rstrip("/").removesuffix("/api/put")
