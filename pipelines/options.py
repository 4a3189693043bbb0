"""The commands' options, each declared once."""

import argparse
from dataclasses import Field, dataclass, field, fields
from os.path import expanduser  # A shell leaves the ~ of --name=~/path alone.
from typing import Any

from pipelines.option_values import (
    header_rows,
    http_header,
    names,
    numbers,
    pairs,
    renamed,
    true_or_false,
    trust,
    yaml_mapping,
)

PLACES = "what to load, and where"
WRITING = "how to write"
VERTICA = "writing to Vertica"
OPENTSDB = "writing to OpenTSDB"
READING = "reading values"
CSV = "reading CSV"
JSON = "reading JSON, and flattening"
WEB = "the web, and other HTTP servers"
TABLES = "reading tables"
TOPICS = "Kafka and GridDB"
SHAPING = "changing rows on the way"
GEOMETRY = "geometry"
BAD_ROWS = "bad rows"
RUNNING = "running"
FILES_TO_POSTGRES = (PLACES, WRITING, READING, SHAPING, GEOMETRY, BAD_ROWS, RUNNING)


def option(group: str, metavar: str | None, help: str, default: Any = None, **argument: Any) -> Any:
    """Declare an option. One with no `metavar` is a switch, and `argument` goes to argparse."""
    kind = {"metavar": metavar} if metavar else {"action": "store_true"}
    value = default if metavar else False
    return field(default=value, metadata={"group": group, "argument": {"help": help, **kind, **argument}})


def named(metavar: str, help: str, group: str = SHAPING) -> Any:
    """An option that does something to one column, and may be repeated for others."""

    def name_and_value(text: str) -> tuple[str, str]:
        name, colon, value = text.partition(":")
        if not name or not colon:
            raise argparse.ArgumentTypeError(f"write it as {metavar}")
        return name, value

    return option(group, metavar, f"{help}; repeatable", type=name_and_value, action="append")


@dataclass(frozen=True)
class Options:
    """None means that an option was not given, so that its default stands once, in the transform that takes it."""

    # fmt: off
    input: list[str] | None = option(PLACES, "GLOB", "files, plain or .gz, .zst or .bz2, or a URL",
                                     action="extend", nargs="+")
    format: str | None = option(PLACES, "NAME", "csv, json or parquet (default: as the files' names end)")
    output: str | None = option(PLACES, "URL", "such as postgresql://user@host/database, or local (default: PGHOST)")
    table: str | None = option(PLACES, "[SCHEMA.]NAME", "default: the file's name")
    password: str | None = option(PLACES, "REFERENCE", "env:NAME or file:PATH (default: PGPASSWORD or ~/.pgpass)")

    mode: str | None = option(WRITING, "MODE", "append (default), replace, upsert or skip_existing")
    key: list[str] | None = option(WRITING, "A,B", "default: the primary key", type=names)
    commit: str | None = option(WRITING, "STYLE", "atomic (default), or chunk: rows appear as they load")
    load_id: str | None = option(WRITING, "ID", "do nothing if a load with this ID was published")
    only_new_files: bool = option(WRITING, None, "skip files that the table has had, and refuse changed ones")
    new_columns: str | None = option(WRITING, "CHOICE", "that the table lacks: fail (default), add or ignore")
    missing_columns: str | None = option(WRITING, "CHOICE",
                                         "that a file lacks: allow (default) or fail (replace's default)")
    allow_empty: bool = option(WRITING, None, "let replace empty the table when the input has no rows")
    staging_schema: str | None = option(WRITING, "NAME",
                                        "where to keep the load's own tables (default: beside the table)")

    copy_mode: str | None = option(VERTICA, "METHOD", "AUTO (default), DIRECT or TRICKLE")
    pool: int | None = option(VERTICA, "N", "the most COPY statements at a time (default: one a worker)", type=int)
    compress: str | None = option(VERTICA, "FORMAT", "UNCOMPRESSED (default) or GZIP")
    resource_pool: str | None = option(VERTICA, "NAME", "the pool of every session")
    json_payload: bool = option(VERTICA, None, "load the keys of the JSON object in each row's first column")
    column_options: Any = option(VERTICA, "YAML", "such as '{day: {type: DATE, timezone: Asia/Tokyo}}'",
                                 type=yaml_mapping)

    timestamp: str | None = option(OPENTSDB, "COLUMN", "the points' time (default: timestamp)")
    metrics: list[tuple[str, str]] | None = option(OPENTSDB, "A,B:NAME", "columns that each give a point "
                                                   "(default: each row has a metric and a value)", type=renamed)
    tags: list[tuple[str, str]] | None = option(OPENTSDB, "C,D:KEY", "columns that each give a tag", type=renamed)
    fixed_tags: list[tuple[str, str]] | None = option(OPENTSDB, "KEY:VALUE,...", "tags for every point", type=pairs)
    metric_prefix: str | None = option(OPENTSDB, "TEXT", "put before each metric's name")
    integers: list[str] | None = option(OPENTSDB, "A,net.*", "metrics that hold integers, not floats", type=names)
    truncate_timestamps: bool = option(OPENTSDB, None, "cut times to milliseconds, rather than reject finer ones")
    batch_size: int | None = option(OPENTSDB, "N", "the most points in a request (default: 15,000)", type=int)
    flush_interval: float | None = option(OPENTSDB, "N", "the most seconds that a row waits (default: 1)", type=float)
    in_flight: int | None = option(OPENTSDB, "N", "requests at a time from each worker (default: 16)", type=int)
    sync: bool | None = option(OPENTSDB, "true|false", "wait until HBase has the points (default)", type=true_or_false)
    sync_timeout: float | None = option(OPENTSDB, "N", "seconds that the server waits (default: 30)", type=float)
    answer: str | None = option(OPENTSDB, "KIND", "what to ask for: details (default), summary or none")
    gzip: bool | None = option(OPENTSDB, "true|false", "compress requests (default)", type=true_or_false)
    request_bytes: int | None = option(OPENTSDB, "N", "the largest request (default: the server's limit)", type=int)
    client_certificate: str | None = option(OPENTSDB, "FILE", "with its key")

    delimiter: str | None = option(CSV, "CHARACTER", "default: comma, semicolon, tab or pipe, as each file shows")
    encoding: str | None = option(READING, "NAME", "such as cp1252 or utf-16 (default: utf-8)")
    skip_rows: int | None = option(CSV, "N", "lines above the header (default: a title is recognised)", type=int)
    header: int | None = option(CSV, "true|false|N", "whether there is one, or its rows (default: one row)",
                                type=header_rows)
    columns: list[str] | None = option(CSV, "A,B", "names for a CSV file's columns, with --header", type=names)
    pad_short_rows: bool = option(CSV, None, "give NULL for the last fields that a row lacks")
    decimal_mark: str | None = option(CSV, ".|,", "default: as each column's values show")
    null: list[str] | None = option(CSV, "WORD", "a word that means NULL, such as NA; repeatable", action="append")
    types: list[tuple[str, str]] | None = option(READING, "NAME:TYPE,...",
                                                 "for a new table, such as 'zip:text,price:numeric(10,2)'",
                                                 type=pairs, action="extend")
    date_format: list[str] | None = option(READING, "PATTERN", "such as %%d/%%m/%%Y; repeatable", action="append")
    timezone: str | None = option(READING, "NAME", "the zone of local times, such as Europe/Paris")
    records: str | None = option(JSON, "A.B", "where the records are inside each JSON document or line")

    separator: str | None = option(JSON, "MARK", "between the keys of a flattened name (default: _)")
    max_depth: int | None = option(JSON, "N", "levels of objects to flatten (default: all)", type=int)
    fields: list[str] | None = option(JSON, "A.B,C", "the only paths to flatten and load", type=names)
    keep: list[str] | None = option(JSON, "A.B,C", "objects that stay whole, as JSON", type=names)
    explode: list[str] | None = option(JSON, "A.B", "an array whose elements become rows; repeatable",
                                       action="append")
    rename: list[tuple[str, str]] | None = option(SHAPING, "OLD:NEW,...", "rename columns", type=pairs, action="extend")
    cast: list[tuple[str, str]] | None = option(SHAPING, "NAME:TYPE,...", "convert columns exactly, or reject the row",
                                                type=pairs, action="extend")
    parse_dates: list[tuple[str, str]] | None = named("NAME:FORMAT", "a pattern, or s, ms, us or ns since 1970")
    point: list[tuple[str, str]] | None = named("NAME:LON,LAT", "add a point made from two fields", GEOMETRY)
    line: list[tuple[str, str]] | None = named("NAME:LON,LAT,LON,LAT...", "add a line", GEOMETRY)
    polygon: list[tuple[str, str]] | None = named("NAME:LON,LAT,LON,LAT...", "add a polygon", GEOMETRY)
    geometry: list[str] | None = option(GEOMETRY, "NAME[:FIELD]", "read WKT, EWKT or GeoJSON; repeatable",
                                        action="append")
    srid: int | None = option(GEOMETRY, "N", "the coordinate system (default: 4326)", type=int)
    radians: bool = option(GEOMETRY, None, "the coordinates are in radians")
    native: str | None = option(GEOMETRY, "AXES", "use PostgreSQL's own types, not PostGIS's: lon_lat or lat_lon")
    fallback: list[float] | None = option(GEOMETRY, "LON,LAT", "for a point that lacks a coordinate (default: NULL)",
                                          type=numbers)
    constant: list[tuple[str, str]] | None = named("NAME:TEXT", "add a column with one value")
    load_time: str | None = option(SHAPING, "NAME", "add a column with the time of the load")
    select: list[str] | None = option(SHAPING, "A,B", "the only columns to load, after all other changes", type=names)

    paging: str | None = option(WEB, "STYLE",
                                "link (default), next:FIELD, cursor:FIELD:PARAMETER, page:PARAMETER or none")
    location_column: str | None = option(WEB, "NAME", "add a column with each row's address")
    http_headers: list[tuple[str, str]] | None = option(WEB, "NAME:VALUE", "repeatable",
                                                        type=http_header, action="extend")
    secret_headers: list[tuple[str, str]] | None = option(WEB, "NAME:REFERENCE", "such as X-Key:env:KEY; repeatable",
                                                          type=http_header, action="extend")
    bearer: str | None = option(WEB, "REFERENCE", "a token, as env:NAME or file:PATH")
    verify: bool | str | None = option(WEB, "FILE|false", "the CAs to trust", type=trust)
    timeout: float | None = option(WEB, "N", "seconds to wait for a server (default: 30)", type=float)
    retry_seconds: float | None = option(WEB, "N", "how long to repeat a failing request (default: 60)", type=float)
    parallel: int | None = option(WEB, "N", "locations to read at a time (default: 64)", type=int)
    max_bytes: int | None = option(WEB, "N", "the limit of one answer (default: 1 GiB)", type=int)
    max_pages: int | None = option(WEB, "N", "the limit of one location's pages (default: 10,000)", type=int)

    input_table: str | None = option(TABLES, "NAME", "the table or container to read (default: --table)")
    input_password: str | None = option(TABLES, "REFERENCE", "as --password, for the table or topic that is read")
    query: str | None = option(TABLES, "SQL", "a SELECT to read from PostgreSQL")
    split_by: str | None = option(TABLES, "COLUMN", "whose ranges the workers share (default: the primary key)")
    incrementing_column: str | None = option(TABLES, "NAME", "read only new rows, by an integer that grows")
    timestamp_column: str | None = option(TABLES, "NAME", "read only new and changed rows, by their time")
    delay_seconds: float | None = option(TABLES, "N", "leave younger rows for a later read", type=float)
    positions: str | None = option(TABLES, "FOLDER", "where to remember how far it has read (default: per user)",
                                   type=expanduser)

    kafka_settings: list[tuple[str, str]] | None = named("NAME:VALUE", "one of librdkafka's settings", TOPICS)
    key_column: str | None = option(TOPICS, "NAME", "add a column with the key of each message that is read")
    envelope: bool = option(TOPICS, None, "write Kafka Connect's schema and payload")
    decimal_format: str | None = option(TOPICS, "NAME", "in an envelope: base64 (default) or numeric")
    time_precision: str | None = option(TOPICS, "NAME", "in an envelope: exact (default), milliseconds or microseconds")
    time_series: bool = option(TOPICS, None, "create the container as a time series, whose times are in --key")
    webapi_url: str | None = option(TOPICS, "URL", "GridDB's Web API, for Kafka Connect's properties")

    max_rejects: str = option(BAD_ROWS, "N|N%", "how many may be set aside (default: 0, so one stops the load)", "")
    rejects: str | None = option(BAD_ROWS, "PATH",
                                 "where to save them, as JSON Lines (default: a place that is printed)",
                                 type=expanduser)
    from_rejects: bool = option(BAD_ROWS, None, "the input is such a file, whose rows have been fixed")

    follow: bool = option(RUNNING, None, "keep loading what arrives, and commit as it comes, until stopped")
    poll_seconds: float | None = option(RUNNING, "N", "how long --follow waits between two looks", type=float)
    preview: bool = option(RUNNING, None, "show the columns, first rows and rejects, and change nothing")
    report: str | None = option(RUNNING, "PATH", "write the counts as JSON, on failure too", type=expanduser)
    runner: str = option(RUNNING, "NAME", "default: DirectRunner, which is local and on all cores", "DirectRunner")
    verbose: bool = option(RUNNING, None, "show Beam's log, and tracebacks")

    _picked: set[str] = field(default_factory=lambda: {"preview", "report", "runner", "verbose"}, repr=False)
    # fmt: on

    @classmethod
    def declared(cls) -> list[Field[Any]]:
        return [each for each in fields(cls) if each.metadata]

    @classmethod
    def in_groups(cls, *groups: str) -> list[str]:
        return [each.name for each in cls.declared() if each.metadata["group"] in groups]

    def patterns_read(self) -> list[str]:
        """Nothing may be written over the files that they match."""
        return self.input or []

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of the named options that were given, as keyword arguments. They now count as having an effect."""
        self._picked.update(names)
        return {name: value for name, value in self._given().items() if name in names}

    def unpicked(self) -> list[str]:
        return [name for name in self._given() if name not in self._picked]

    def _given(self) -> dict[str, Any]:
        given = {each.name: value for each in self.declared() if (value := getattr(self, each.name)) != each.default}
        return {
            name: dict(value) if isinstance(value, list) and value and isinstance(value[0], tuple) else value
            for name, value in given.items()
        }
