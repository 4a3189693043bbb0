"""The properties of Kafka Connect's JDBC source: tables of GridDB or PostgreSQL, each published to a topic."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote

from psycopg.conninfo import make_conninfo

from connectors import GridDbRead, KafkaWrite, PostgresRead
from connectors.polling import PolledRead
from connectors.postgres.catalog import TableName
from connectors.postgres.connection import parse_url
from pipelines.destinations.postgres import without_password
from pipelines.formats import RunOptions
from pipelines.formats.connect_client import kafka_client, secret
from pipelines.formats.properties import Properties
from pipelines.job import Job, through
from pipelines.runner import Runner
from pipelines.sources.polled import positions_folder
from pipelines.tuning import tune_for_messages
from transforms import Rejects, UsageError
from transforms.messages.timestamps import ConvertTimestamp
from transforms.step import Step

# They tune Connect's own workers, or are not settings of a source at all.
_WITHOUT_EFFECT = re.compile(
    r"tasks\.max|batch\.(size|max\.rows)|auto\.(create|evolve)|validate\.non\.null|table\.(poll\.interval\.ms|types)"
    r"|connection\.(attempts|backoff\.ms)|quote\.sql\.identifiers|dialect\.name|plugin\.path|offset\..*|errors\.log\..*"
    r"|key\.converter.*"  # The JDBC source's messages have no key.
)


def plan(options: RunOptions, beam_flags: Sequence[str]) -> Job:
    tune_for_messages()
    file = Properties(options.file)
    runner = Runner(options.runner, beam_flags, following=options.follow)
    if file.require("connector.class").endswith("SinkConnector"):
        raise UsageError(
            f"{file.path} describes a sink. Load a topic with: python -m pipelines.load "
            "--input=kafka://HOST:9092/TOPIC --output=postgresql://USER@HOST/DATABASE --follow"
        )
    file.choose("connector.class", "JdbcSourceConnector")
    query, prefix = file.get("query"), file.get("topic.prefix")
    tables = file.listed("table.whitelist")
    if bool(query) == bool(tables):
        raise UsageError(f"{file.path} needs either table.whitelist or query.")
    read, polling = _database(file, options, runner), _polling(file, options)
    url, writing = kafka_client(file, options, runner)
    writing |= _converter(file) | options.pick("time_precision")
    name, limits = file.get("name"), options.pick("max_rejects", "rejects")
    chains = {}
    for table in tables or [""]:
        bare = TableName.parse(table).name if table else ""
        path = limits.get("rejects")
        own_path = path + "." + table.replace('"', "") if path and tables[1:] else path
        rejects = Rejects(limits.get("max_rejects", 0), own_path)
        write = KafkaWrite(url, prefix + bare, schema_name=bare, rejects=rejects, raise_on_refusal=False, **writing)
        if polling.keys() & {"incrementing_column", "timestamp_column"}:
            polling["positions"] = positions_folder(options, runner, name, url, prefix + bare, divided=True)
        source = read(table or None, batched=True, sink=write, **({"query": query} if query else {}), **polling)
        chains[table or "query"] = [source, *_transforms(file, rejects), write]
    if unknown := [each for each in file.unasked() if not _WITHOUT_EFFECT.fullmatch(each)]:
        raise UsageError(f"{file.path} has settings that Beamload does not support: {', '.join(unknown)}.")
    return Job(runner, lambda pipeline: [through(pipeline, chain, f"{label} ") for label, chain in chains.items()])


def _database(file: Properties, options: RunOptions, runner: Runner) -> Callable[..., PolledRead]:
    url, user = file.require("connection.url"), file.get("connection.user")
    address, _, parameters = url.removeprefix("jdbc:").partition("?")
    scheme, _, place = address.partition(":")
    stated = dict(parse_qsl(parameters, keep_blank_values=True))  # A bare `ssl` means true.
    user, literal = user or stated.pop("user", ""), file.get("connection.password") or stated.pop("password", "")
    password = options.pick("input_password").get("input_password") or secret(literal, runner)
    file.choose("db.timezone", "UTC")
    if scheme == "postgresql":
        server, in_url = without_password(_libpq(place, user, stated), runner)
        return partial(PostgresRead, server, password=password or in_url, timezone="UTC")
    if scheme != "gs":
        raise UsageError(f"{file.path}: connection.url must start with jdbc:gs: or jdbc:postgresql:.")
    in_file = file.get("webapi.url")
    if not (api := options.pick("webapi_url").get("webapi_url") or in_file):
        raise UsageError(
            "Beamload reaches GridDB through its Web API, whose address is not in connection.url. "
            f"Add webapi.url=http://HOST:8081 to {file.path}, or give --webapi_url."
        )
    if file.get("query"):
        raise UsageError(f"{file.path}: query works with PostgreSQL only. Name containers in table.whitelist.")
    cluster, _, database = re.sub("^//[^/]*", "", place).strip("/").partition("/")
    base = api.rstrip("/") if "/dbs/" in api else f"{api.rstrip('/')}/griddb/v2/{cluster}/dbs/{database or 'public'}"
    base = base.replace("://", f"://{quote(user, safe='')}@", 1)
    return lambda table, **settings: GridDbRead(
        base, table.strip('"'), password=password, **options.pick("verify"), **settings
    )


def _libpq(place: str, user: str, stated: dict[str, str]) -> str:
    """JDBC's `ssl=true` checks the certificate and the host's name, as `verify-full` does."""
    given = {name: value for name, value in stated.items() if name in ("sslmode", "sslrootcert", "options")}
    if stated.get("ssl", "false") != "false":
        given.setdefault("sslmode", "verify-full")
    if unknown := stated.keys() - given.keys() - {"ssl", "user", "password", "ApplicationName"}:
        raise UsageError(f"connection.url has a parameter that Beamload does not support: {min(unknown)}.")
    # Without the slashes, JDBC takes it for the name of a database on this machine.
    url = f"postgresql:{place}" if place.startswith("//") else f"postgresql://localhost/{place.lstrip('/')}"
    return make_conninfo(**parse_url(url) | given | ({"user": user} if user else {}))


def _polling(file: Properties, options: RunOptions) -> dict[str, Any]:
    file.require("mode")
    mode = file.choose("mode", "bulk", "incrementing", "timestamp", "timestamp+incrementing").split("+")
    given = {kind: file.listed(f"{kind}.column.name") for kind in ("incrementing", "timestamp")}
    polling: dict[str, Any] = {"poll_seconds": file.seconds("poll.interval.ms", 5000)}
    for kind in given.keys() & mode:
        if len(given[kind]) != 1:
            raise UsageError(f"{file.path}: {kind}.column.name must name one column. A query can coalesce several.")
        polling[f"{kind}_column"] = given[kind][0]
    delay = file.seconds("timestamp.delay.interval.ms", 0)
    return polling | {"delay_seconds": delay if "timestamp" in mode else 0} | options.pick("follow", "poll_seconds")


def _converter(file: Properties) -> dict[str, Any]:
    file.choose("value.converter", "JsonConverter")
    file.choose("numeric.mapping", "none")
    file.choose("timestamp.granularity", "connect_logical")
    return {
        "envelope": file.choose("value.converter.schemas.enable", "true", "false") == "true",
        "decimal_format": file.choose("value.converter.decimal.format", "base64", "numeric"),
        "time_precision": "milliseconds" if file.get("timestamp.granularity") else "exact",
    }


def _transforms(file: Properties, rejects: Rejects) -> Iterator[Step]:
    for prefix in (f"transforms.{alias}." for alias in file.listed("transforms")):
        file.require(prefix + "type")
        file.choose(prefix + "type", "TimestampConverter$Value")
        field, target = file.require(prefix + "field"), file.require(prefix + "target.type")
        unit = file.get(prefix + "unix.precision", "milliseconds")
        yield ConvertTimestamp(field, target, file.get(prefix + "format"), unit, rejects)
