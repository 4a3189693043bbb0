"""Embulk's configuration files."""

import gzip
import json
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.embulk import csv
from connectors.embulk.dialect import Dialect
from connectors.file_read import FileRead
from pipelines.formats import RunOptions, plan
from support import ROOT, collect, counts, examples, pipeline, run_command, run_page, saved_rejects, write
from transforms import LoadError, UsageError
from transforms.batch import LINE

TWO_STRINGS = [{"name": name, "type": "string"} for name in "ab"]


def job(content, parser=None, out=None, *, source=None, **sections):
    write("data/in.txt", content)
    config = {
        "in": {"type": "file", "path_prefix": "data/in", "parser": {"type": "csv", **(parser or {})}, **(source or {})},
        "out": {"type": "vertica", "host": "127.0.0.1", "user": "dbadmin", "table": "t", **(out or {})},
    }
    return plan(RunOptions(file=write("config.yml", yaml.dump(config | sections))), [])


def run(*arguments, **options):
    with pipeline(workers=1) as p:
        summaries = collect(job(*arguments, **options).build(p)[0].summary)
    return summaries[0]


def on(stand_in, **options):
    return {"port": stand_in.port, "schema": stand_in.schema, **options}


def parsed(content, dialect=None, **options):
    """The rows and the rejects, each with its line."""
    usual = {"delimiter": ",", "quote": '"', "escape": "\\", "trim_if_not_quoted": False, "comment_line_marker": None}
    dialect = Dialect(**usual | {"max_quoted_size_limit": 100} | (dialect or {}))
    usual = {"encoding": "utf-8", "skip_header_lines": 0, "null_string": None, "newline": "\n"}
    usual |= {"allow_optional_columns": False, "allow_extra_columns": False}
    source = csv.EmbulkCsv(("a", "b"), dialect, **usual | options)
    blocks = list(FileRead(write("in.csv", content), source, None).batches())
    rows = [(row[LINE], row["a"], row["b"]) for batch, _ in blocks for row in batch.to_pylist()]
    return rows, [reject["line"] for _, rejects in blocks for reject in rejects]


def test_plugins_example_loads_and_its_page_runs(stand_in, monkeypatch):
    stand_in.server.password = "xxxxxxx"
    monkeypatch.setenv("VERTICA_PASSWORD", "xxxxxxx")
    stand_in.run("CREATE SCHEMA sandbox")
    page = ROOT / "docs/vertica.md"
    ((_, config),) = examples(page, "yaml")
    write("config.yml", config.replace("host: 127.0.0.1", f"host: 127.0.0.1\n  port: {stand_in.port}"))
    write("people_1.csv", "id,name,date\n1,Ann,2015-07-13 20:00:00\n2,,2015-07-13 10:00:00\n")
    write("orders.csv", (ROOT / "pipelines/example_orders.csv").read_text())
    run_page(page.name, {"@db/": f"@127.0.0.1:{stand_in.port}/"})
    assert stand_in.rows(table="sandbox.embulk_test") == [(1, "Ann", date(2015, 7, 14)), (2, None, date(2015, 7, 13))]
    assert stand_in.types("embulk_test", "sandbox") == {"id": "int", "name": "varchar(255)", "date": "date"}
    assert len(stand_in.rows(table="sandbox.orders")) == 5
    stand_in.run("DROP SCHEMA sandbox CASCADE")


def test_embulks_defaults_hold_but_rejects_are_saved_and_reported(stand_in):
    stand_in.run("CREATE TABLE t (id INT, n INT, seen TIMESTAMP, absent INT)")
    columns = [{"name": "id", "type": "long"}, {"name": "n", "type": "string"}, {"name": "extra", "type": "boolean"}]
    columns.append({"name": "seen", "type": "timestamp"})
    content = "1,x,yes,2020-01-01 09:00:00.5 +0900\nbad,2,no,\n3,3\n"
    job(content, {"columns": columns}, on(stand_in))
    done = run_command("config.yml", "--report=report.json", module="run")
    summary = json.loads(Path("report.json").read_text())
    assert (done.returncode, counts(summary)) == (0, (3, 1, 2, 0))
    assert stand_in.rows() == [(1, None, datetime(2020, 1, 1, 0, 0, 0, 500_000), None)]
    assert [(each["line"], each["column"]) for each in saved_rejects(summary["rejects_path"])] == [(2, "id"), (3, None)]
    assert all(each in done.stdout for each in (summary["rejects_path"], "stored as NULL", 'no column for "extra"'))


@pytest.mark.parametrize(
    ("content", "parser", "out"),
    [
        ("1,2\n3\n", {"stop_on_invalid_record": True}, {}),
        ("1,2\n3\n", {}, {"abort_on_error": True}),
        ("1;2\n3;4\n", {}, {"mode": "replace"}),
    ],
)
def test_load_that_must_stop_changes_nothing(stand_in, content, parser, out):
    stand_in.run("CREATE TABLE t (a VARCHAR, b VARCHAR)", "INSERT INTO t VALUES ('old', 'row')")
    summary = run(content, {"columns": TWO_STRINGS, **parser}, on(stand_in, **out))
    assert ("rejected" in summary["error"], stand_in.rows()) == (True, [("old", "row")])


def test_limit_on_the_command_line_counts_for_more_than_embulks_default(stand_in):
    job("1,2\n3\n", {"columns": TWO_STRINGS}, on(stand_in))
    with pipeline(workers=1) as p:
        summaries = collect(plan(RunOptions(file="config.yml", max_rejects="0"), []).build(p)[0].summary)
    assert ("the limit is 0" in summaries[0]["error"], stand_in.tables()) == (True, [])


def test_files_are_chosen_by_prefix_and_last_path(stand_in):
    for name in ("in/1.gz", "in/2.gz", "in/[3].gz", "other.gz"):
        write(f"data/{name}", gzip.compress(f"{name},é\n".encode("latin-1")))
    source = {"last_path": "./data/in/1.gz", "decoders": [{"type": "gzip"}]}
    run("", {"columns": TWO_STRINGS, "charset": "ISO-8859-1"}, on(stand_in), source=source)
    assert stand_in.rows() == [("in/2.gz", "é"), ("in/[3].gz", "é")]
    nothing_new = run("", {"columns": TWO_STRINGS}, on(stand_in), source={"last_path": "data/z"})
    assert (nothing_new["error"], counts(nothing_new)) == (None, (0, 0, 0, 0))


def test_json_parser_takes_declared_columns_or_is_the_payload(stand_in):
    content = '{"r": {"id": 1, "at": 60, "u": {"name": "a"}}}\n{"r": {"id": "x"}}\n{oops\n'
    columns = [
        {"name": "id", "type": "long"},
        {"name": "at", "type": "timestamp", "format": "%s"},
        {"name": "who", "type": "string", "element_at": "/u/name"},
    ]
    assert counts(run(content, {"type": "json", "root": "/r", "columns": columns}, on(stand_in))) == (3, 1, 2, 0)
    assert stand_in.rows() == [(1, datetime(1970, 1, 1, 0, 1), "a")]
    run(content, {"type": "json"}, on(stand_in, json_payload=True, mode="drop_insert"))
    assert stand_in.rows("r_id, r_u_name") == [("1", "a"), ("x", None)]


@pytest.mark.parametrize(
    "parser", [{"type": "none"}, {"columns": [{"name": "json", "type": "string"}], "quote": None, "delimiter": "\t"}]
)
def test_line_or_csv_column_is_the_payload(stand_in, parser):
    run('{"a": 1, "b": "x,y"}\n', parser, on(stand_in, json_payload=True))
    assert stand_in.rows("a, b") == [(1, "x,y")]


def test_postgresql_output_creates_merges_and_keeps_whole_records(db):
    columns = [
        {"name": "id", "type": "long"},
        {"name": "day", "type": "timestamp", "format": "%Y%m%d"},
        {"name": "at", "type": "timestamp", "format": "%F %T", "timezone": "+09:00"},
    ]
    out = {"type": "postgresql", "port": db.port, "user": "postgres", "database": db.name}
    merge = out | {"mode": "merge", "merge_keys": ["id"], "column_options": {"day": {"type": "DATE"}}}
    run("1,20200101,\n1,20200102,2020-01-01 09:00:00\n", {"columns": columns}, merge)
    assert db.rows() == [(1, date(2020, 1, 2), datetime(2020, 1, 1, tzinfo=UTC))]
    run('{"a": {"b": 1}}\n{"c": null}\n', {"type": "json"}, out | {"mode": "insert", "table": "u"})
    assert db.rows("SELECT record FROM u") == [({"a": {"b": 1}},), ({"c": None},)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": {"dequeue_timeout": 1}, "exec": {"max_threads": 2}}, "config.yml: exec; config.yml: out: dequeue_t"),
        ({"parser": {"default_date": "2020-01-01"}}, "in: parser: default_date"),
        ({"out": {"column_options": {"a": {"size": 1}}}}, "column_options: a: size"),
        ({"filters": [{"type": "rename"}]}, "filters 1: type"),
        ({"source": {"type": "s3"}}, "in: type is 's3', which is not supported"),
        ({"source": {"decoders": [{"type": "gzip"}]}}, "decompressed by their names"),
        ({"parser": {"columns": [{"name": "a", "type": "timestamp", "format": "%Y %U"}]}}, "%U"),
        ({"out": {"pool": "many"}}, "pool is a whole number"),
        ({"out": {"user": None}}, "Name the Vertica user"),
        ({"out": {"table": None}}, "out: table is missing"),
    ],
)
def test_what_is_not_supported_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        job("", **options | {"parser": {"columns": TWO_STRINGS} | options.get("parser", {})})


def test_password_is_read_as_written_and_never_shown(stand_in, monkeypatch):
    stand_in.server.password = "0123"
    job("1,2\n", {"columns": TWO_STRINGS}, on(stand_in, password="PLACE"))
    template = Path("config.yml").read_text()
    monkeypatch.setenv("SECRET", "0123")
    planned = plan(RunOptions(file=write("c.yml.liquid", template.replace("PLACE", "{{ env.SECRET }}"))), [])
    assert planned.preview().read == 1
    with pytest.raises(LoadError, match=r"line \d+ is not valid YAML") as refusal:
        plan(RunOptions(file=write("c.yml", template.replace("PLACE", "se: cret"))), [])
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "dialect", "options", "rows", "rejected"),
    [
        ('\ufeffh\r\n\n,""\r\n', {}, {"skip_header_lines": 1}, [(3, None, "")], []),
        (r'"a\"b\\","c""\d"' + '\ne\\,5" f', {}, {}, [(1, 'a"b\\', 'c"\\d'), (2, "e\\", '5" f')], []),
        (r'"a\","b"', {"escape": '"'}, {}, [(1, "a\\", "b")], []),
        ('"a,b"', {"quote": None}, {}, [(1, '"a', 'b"')], []),
        ("'a||''b'||\"", {"quote": "'", "delimiter": "||"}, {}, [(1, "a||'b", '"')], []),
        (' a , " b" ', {"trim_if_not_quoted": True}, {}, [(1, "a", " b")], []),
        ('#x\n"a\n#b",c\n', {"comment_line_marker": "#"}, {"newline": "\r\n"}, [(2, "a\r\n#b", "c")], []),
        ('\\N,\n"\\N",""\n', {}, {"null_string": "\\N"}, [(1, None, ""), (2, None, "")], []),
        ("a\nb,c,d\n", {}, {"allow_optional_columns": True, "null_string": "-"}, [(1, "a", None)], [2]),
        ("a\nb,c,d\n", {}, {"allow_extra_columns": True}, [(2, "b", "c")], [1]),
        ('"a,b\nc,d\n"e"f,g\nh,i\n"j,k', {}, {}, [(2, "c", "d"), (4, "h", "i")], [1, 3, 5]),
        ('"abcd",e\nf,g\n', {"max_quoted_size_limit": 3}, {}, [(2, "f", "g")], [1]),
    ],
)
def test_csv_parsers_options(content, dialect, options, rows, rejected):
    assert parsed(content, dialect, **options) == (rows, rejected)


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(["a", "é", ",", ",", '"', '"', "\n", "\r\n", "\\", " ", "#", "a,b\n", '"x\ny",']), max_size=14
    ),
    st.integers(1, 40),
)
def test_arrow_and_the_size_of_blocks_change_nothing(pieces, block_bytes):
    content, dialect = "".join(pieces), {"comment_line_marker": "#"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv.EmbulkCsv, "_in_bulk", lambda *_: None)
        one_by_one = parsed(content, dialect)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv, "BLOCK_BYTES", block_bytes)
        assert parsed(content, dialect) == one_by_one
