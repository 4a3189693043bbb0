"""Embulk's configuration files: files in, and Vertica or PostgreSQL out. They keep Embulk's defaults."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from psycopg.conninfo import make_conninfo

from connectors import PostgresWrite, VerticaCopyWrite, files
from connectors.embulk.columns import Declared, DeclaredColumns
from connectors.sink import Sink
from pipelines.formats import RunOptions
from pipelines.formats.embulk_file import Section
from pipelines.formats.embulk_input import Input
from pipelines.job import Job, chain
from pipelines.passwords import by_reference
from pipelines.runner import Runner
from transforms.arrow_values import JSON
from transforms.cast.ruby_pattern import RubyPattern
from transforms.cast.spelling import zone_named
from transforms.column_types import TIMESTAMPTZ
from transforms.errors import UsageError
from transforms.rejects import Rejects

_VERTICA_MODES = {name: name for name in ("insert", "replace", "drop_insert", "upsert", "skip_existing")}
_POSTGRES_MODES = {
    **dict.fromkeys(["insert", "insert_direct"], "append"),
    **dict.fromkeys(["truncate_insert", "replace"], "replace"),
    **dict.fromkeys(["merge", "merge_direct"], "upsert"),
}
# Embulk skips any number of bad records. When all are bad, it is the configuration that is wrong.
_ALL_BUT_EVERY_ROW = "99.9999999%"
_WHOLE_RECORD = Declared("record", (), JSON, RubyPattern("", zone_named("UTC")))


def plan(options: RunOptions, beam_flags: Sequence[str]) -> Job:
    runner, config = Runner(options.runner, beam_flags), Section.read(options.file)
    out = config.section("out")
    config.sections("filters")  # An empty list is fine, and a filter's keys are named as unsupported.
    to_vertica = out.choice("type", {"vertica": True, "postgresql": False})
    json_payload = to_vertica and out.flag("json_payload")
    given = Input.of(config.section("in"), json_payload=json_payload)
    mode = out.choice("mode", _VERTICA_MODES, "insert") if to_vertica else out.choice("mode", _POSTGRES_MODES)
    strict = (to_vertica and out.flag("abort_on_error")) or given.stops_on_invalid_record
    usual_limit = "0" if strict else _ALL_BUT_EVERY_ROW if mode in ("replace", "drop_insert") else "100%"
    rejects = Rejects(options.pick("max_rejects", "rejects").get("max_rejects", usual_limit), options.rejects)
    password = out.text("password", "")
    shared: dict[str, Any] = {
        "table": '"' + out.text("table").replace('"', '""') + '"',
        "mode": mode,
        "password": options.password or (by_reference(password, runner) if password else None),
        "new_columns": "add" if not to_vertica and out.text("mode") == "replace" else "ignore",
        "missing_columns": "allow",
        "allow_empty": True,
        "rejects": rejects,
        "raise_on_refusal": False,
        **options.pick("password", "load_id", "only_new_files", "new_columns", "missing_columns"),
    }
    # A JSON parser's record is itself the payload, so it is read only once.
    is_payload = json_payload and given.is_json and not given.columns
    columns = given.columns or ([] if is_payload else [_WHOLE_RECORD])
    if to_vertica:
        sink = _vertica(out, columns, shared | {"json_payload": json_payload and not is_payload})
    else:
        sink, columns = _postgres(out, columns, shared)
    paths = given.paths()
    source = given.source(paths, sink, flatten=is_payload)
    config.check_all_taken()
    if not paths and mode in ("replace", "drop_insert"):
        raise UsageError("No file comes after last_path, so this would only empty the table.")
    steps = [DeclaredColumns(columns, rejects)] if columns else []
    return replace(chain(runner, source, steps, sink), files=files.match_files(paths))


def _vertica(out: Section, columns: Sequence[Declared], shared: dict[str, Any]) -> Sink:
    keys, by_column = ("type", "value_type", "timestamp_format", "timezone"), _column_options(out)
    options = {name: {key: value for key in keys if (value := each.optional(key))} for name, each in by_column.items()}
    for column in () if shared["json_payload"] else columns:
        if column.type == TIMESTAMPTZ:  # So that it is shifted into its zone, and a new column is a TIMESTAMP.
            options.setdefault(column.name, {}).setdefault("value_type", "timestamp")
    places = ("host", "database", "schema", "resource_pool", "tlsmode", "tls_cafile", "tls_certfile", "tls_keyfile")
    shared = shared | {key: out.optional(key) for key in places}
    return VerticaCopyWrite(
        **shared,
        port=out.number("port"),
        user=out.optional("user", out.optional("username")),
        copy_mode=out.text("copy_mode", "AUTO"),
        pool=out.number("pool"),
        abort_on_error=out.flag("abort_on_error"),
        compress=out.text("compress", "UNCOMPRESSED"),
        reject_on_materialized_type_error=out.flag("reject_on_materialized_type_error"),
        default_timezone=out.text("default_timezone", "UTC"),
        column_options=options,
        write_timeout=out.number("write_timeout"),
        backup_server_node=out.texts("backup_server_node"),
        connection_load_balance=out.flag("connection_load_balance"),
        key=out.texts("key"),
    )


def _postgres(out: Section, columns: Sequence[Declared], shared: dict[str, Any]) -> tuple[Sink, list[Declared]]:
    zone = out.text("default_timezone", "UTC")
    types = {each.name: "timestamptz" for each in columns if each.type == TIMESTAMPTZ}
    types |= {name: each.text("type") for name, each in _column_options(out).items()}
    url = make_conninfo(
        host=out.text("host"),
        port=out.number("port", 5432),
        user=out.text("user"),
        dbname=out.text("database"),
        sslmode="require" if out.flag("ssl") else None,
    )
    schema = '"' + out.text("schema", "public").replace('"', '""') + '"'
    shared = {**shared, "table": f"{schema}.{shared['table']}"}
    sink = PostgresWrite(
        url,
        **shared,
        key=out.texts("merge_keys"),
        staging_schema=out.optional("temp_schema"),
        types=types,
        timezone=zone,
    )
    # A date column takes no instant, so a day goes on as the midnight that it is.
    return sink, [
        each if re.search("%[-]?[HIkTRs]", each.pattern.text) else replace(each, shown_in=zone_named(zone))
        for each in columns
    ]


def _column_options(out: Section) -> dict[str, Section]:
    section = out.section("column_options", {})
    return {name: section.section(name) for name in section.names()}
