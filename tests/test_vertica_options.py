"""Each option of VerticaCopyWrite, by its effect on the stored rows or, for a hint, on the SQL."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from connectors import VerticaCopyWrite
from connectors.staged.publish import publish
from support import counts, numbered_csv, saved_rejects
from table_sinks import Job
from transforms import LoadError, Rejects, UsageError

NOON = datetime(2020, 7, 1, 12, 0, 0, 500_000, UTC)


def sent(stand_in, start):
    return [each for each in stand_in.server.log if each.startswith(start) and "_loads" not in each]


def staged(stand_in):
    return [each for each in sent(stand_in, "COPY") if "_receipts" not in each]


def test_new_table_fits_its_data(vertica):
    long, longer = "é" * 100, "x" * 70_000
    header = "id,price,big,short,long,longer,day,seen,zoned,ok,none\n"
    summary, _ = vertica.load(
        f"{header}1,1.5,1,a,a,a,2024-01-02,2024-01-02,2024-01-02 03:04:05+09,true,\n--\n"
        f"{header}2,-0.125,{10**30},b,{long},{longer},,2024-01-02 03:04:05.678,,FALSE,\n"
    )
    assert list(summary["created"].values()) == [
        *("INT", "NUMERIC(18,3)", "NUMERIC(37,0)", "VARCHAR(80)", "VARCHAR(256)", "LONG VARCHAR(131072)"),
        *("DATE", "TIMESTAMP", "TIMESTAMPTZ", "BOOLEAN", "VARCHAR(80)"),
    ]
    zoned, seen = datetime(2024, 1, 1, 18, 4, 5, tzinfo=UTC), datetime(2024, 1, 2, 3, 4, 5, 678_000)
    assert vertica.rows() == [
        (1, Decimal("1.5"), 1, "a", "a", "a", date(2024, 1, 2), datetime(2024, 1, 2), zoned, True, None),
        (2, Decimal("-0.125"), 10**30, "b", long, longer, None, seen, None, False, None),
    ]


def test_python_values_keep_their_types_in_a_new_table_and_in_an_existing_one(vertica):
    row = {"f": 1e-300, "inf": float("-inf"), "u": UUID(int=7), "b": b"\0\1\xff", "t": NOON.time(), "j": {"a": [1]}}
    for _ in range(2):
        vertica.load([row])
    assert vertica.query("SELECT * FROM t") == [[*list(row.values())[:-1], '{"a": [1]}']] * 2


def test_integers_and_floats_of_one_column_keep_every_digit(vertica):
    vertica.load([pa.record_batch({"x": [2**62 + 1]}), pa.record_batch({"x": [1e-7]})])
    assert vertica.rows() == [(Decimal("1e-7"),), (2**62 + 1,)]


@pytest.mark.parametrize(
    ("declared", "value", "reason"),
    [
        ("VARCHAR(3)", "éé", "longer than the 3 bytes"),
        ("INT", "-9223372036854775808", "Vertica cannot hold"),
        ("NUMERIC(4,1)", "1.25", "more decimal places"),
        ("NUMERIC(4,1)", "NaN", "cannot be held"),
        ("TIMESTAMP(0)", "2024-01-02 03:04:05.6", "digits below a second"),
        ("DATE", "infinity", "years 1 to 9999"),
        ("VARBINARY(1)", r"\x0102", "longer than the 1 bytes"),
        ("TIME", "10:00:00+09", "without date or offset"),
        ("UUID", "nonsense", "(?i)uuid.* for column v"),  # Only the server knows.
    ],
)
def test_value_that_vertica_would_bend_or_refuse_comes_back_with_its_reason(vertica, declared, value, reason):
    vertica.run(f"CREATE TABLE t (id INT, v {declared})")
    summary, (reject,) = vertica.load(f"id,v\n1,\n2,{value}\n3,\n", limit=1)
    assert (counts(summary), vertica.rows()) == ((3, 2, 1, 0), [(1, None), (3, None)])
    assert (reject["line"], reject["column"], reject["record"]) == (3, "v", {"id": "2", "v": value})
    assert re.search(reason, reject["reason"])


def test_names_match_in_any_case_and_identity_columns_count_by_themselves(vertica):
    vertica.run('CREATE TABLE "T" (n IDENTITY, "User Name" VARCHAR(9))')
    vertica.load("user_name\nann\n")
    assert vertica.rows('"User Name"') == [("ann",)]


def test_replace_keeps_the_table_and_its_grants(vertica):
    vertica.run("CREATE TABLE t (a INT DEFAULT 7, b INT)", "GRANT SELECT ON t TO PUBLIC", "INSERT INTO t VALUES (1, 1)")
    grants = f"SELECT grantee, privileges_description FROM v_catalog.grants WHERE object_schema = '{vertica.schema}'"
    before = vertica.query(f"{grants} AND object_name = 't'")
    vertica.load("b\n2\n", mode="REPLACE")
    assert (vertica.rows(), vertica.query(f"{grants} AND object_name = 't'")) == ([(7, 2)], before)
    assert "PUBLIC" in [grantee.upper() for grantee, _ in before]


def test_drop_insert_makes_a_new_table_once_and_only_if_the_load_succeeds(vertica):
    vertica.load("old\n1\n")
    with pytest.raises(LoadError, match="rejected"):
        vertica.load("id\nx\n", mode="drop_insert", column_options={"id": {"type": "INT"}})
    assert vertica.types() == {"old": "int"}
    job = vertica.job("new\na\n", mode="drop_insert")
    first = job.publish(job.stage())
    vertica.load("new\nb\n")
    assert job.publish(job.stage()) == first
    assert (vertica.rows("new"), vertica.tables()) == ([("a",), ("b",)], ["t"])


def test_upsert_needs_no_constraint_and_a_null_key_matches_nothing(vertica):
    vertica.run("CREATE TABLE t (a INT, b INT, v VARCHAR)", "INSERT INTO t VALUES (1, 1, 'old')")
    summary, _ = vertica.load("a,b,v\n1,1,x\n1,,y\n1,,y\n1,1,z\n", mode="upsert", key=["A", "b"])
    assert (counts(summary), vertica.rows()) == ((4, 3, 0, 1), [(1, 1, "z"), (1, None, "y"), (1, None, "y")])


def test_enabled_constraint_fails_the_whole_load(vertica):
    vertica.run("CREATE TABLE t (a INT UNIQUE ENABLED)", "INSERT INTO t VALUES (1)")
    with pytest.raises(LoadError, match=r"Nothing was loaded\. Vertica refused"):
        vertica.load("a\n2\n2\n", mode="replace")
    assert (vertica.rows(), vertica.tables()) == ([(1,)], ["t"])


@pytest.mark.parametrize(("copy_mode", "clause"), [("AUTO", "LENGTH"), ("direct", "DIRECT"), ("TRICKLE", "TRICKLE")])
def test_copy_mode_reaches_the_statements(stand_in, copy_mode, clause):
    stand_in.load("a\n1\n", copy_mode=copy_mode)
    assert [each.endswith(f"{clause} NO COMMIT") for each in staged(stand_in)] == [True]
    assert ["/*+ direct */" in each for each in sent(stand_in, "INSERT")] == [copy_mode == "direct"]


def test_compress_sends_gzip(stand_in):
    stand_in.load(numbered_csv(3), compress="GZIP")
    assert (len(stand_in.rows()), ["STDIN GZIP" in each for each in staged(stand_in)]) == (3, [True])


@pytest.mark.parametrize(("pool", "at_once"), [(1, 1), (2, 2)])
def test_pool_bounds_the_copies_at_one_time(stand_in, pool, at_once):
    running, most = [], []

    def linger(session):
        running.append(session)
        time.sleep(0.3)
        most.append(len(running))
        running.remove(session)

    stand_in.server.before("^COPY", linger, times=3)
    job = stand_in.job(numbered_csv(1), pool=pool)
    with ThreadPoolExecutor() as threads:
        outputs = [each for bundle in threads.map(lambda _: job.stage(), range(3)) for each in bundle]
    assert (max(most), publish(job.load, outputs)["written"]) == (at_once, 3)


def test_resource_pool_is_set_in_every_session(stand_in):
    stand_in.server.resource_pools.add("it's")
    stand_in.load("a\n1\n", resource_pool="it's")
    assert {session.resource_pool for session in stand_in.server.sessions[1:]} == {"it's"}
    with pytest.raises(LoadError, match='Resource pool "other" does not exist'):
        stand_in.load("a\n1\n", resource_pool="other")


@pytest.mark.parametrize("abort", [True, False])
def test_abort_on_error_loads_nothing_or_the_good_rows_and_saves_the_bad_either_way(vertica, abort):
    vertica.run("CREATE TABLE t (id INT, u UUID)")
    job = Job(vertica.sink(abort_on_error=abort), "id,u\n1,\n2,bad\nx,\n")
    summary = job.publish(job.stage())
    assert (bool(summary["error"]), vertica.rows("id")) == (abort, [] if abort else [(1,)])
    assert [each["line"] for each in saved_rejects(summary["rejects_path"])] == [3, 4]
    assert vertica.server is None or any("ABORT ON ERROR" in each for each in staged(vertica)) == abort


def test_value_of_the_wrong_type_becomes_null_only_on_request_and_a_long_string_never(vertica):
    vertica.run("CREATE TABLE t (id INT NOT NULL, n INT, s VARCHAR(2))")
    content = "id,n,s\n1,1.5,a\n2,2,long\nx,3,a\n"
    assert counts(vertica.load(content, limit=3)[0]) == (3, 0, 3, 0)
    summary, rejects = vertica.load(content, limit=3, reject_on_materialized_type_error=False)
    assert (vertica.rows(), [each["column"] for each in rejects]) == ([(1, None, "a")], ["s", "id"])
    assert any('"n" were stored as NULL' in note for note in summary["notes"])
    vertica.run("CREATE TABLE u (price NUMERIC(4,2))")
    summary, _ = vertica.load("price\n0.125\n100\n", table="u", limit=2, reject_on_materialized_type_error=False)
    assert counts(summary) == (2, 0, 2, 0)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
@pytest.mark.parametrize("value_type", ["timestamp", "string"])
def test_time_that_its_zone_shifts_out_of_the_calendar_is_rejected(vertica, zone, value_type):
    rows = [{"t": datetime(9999, 12, 31, hour, tzinfo=UTC)} for hour in (14, 15)]
    summary, _ = vertica.load(rows, limit=1, column_options={"t": {"value_type": value_type, "timezone": zone}})
    assert (counts(summary), str(vertica.rows()[0][0])[:19]) == ((2, 1, 1, 0), "9999-12-31 23:00:00")


def test_default_timezone_and_a_columns_own_use_the_offset_of_each_day(vertica):
    vertica.run("CREATE TABLE t (wall TIMESTAMP, own TIMESTAMP, day DATE, instant TIMESTAMPTZ)")
    moments = [datetime(2020, month, 1, 23, 30, tzinfo=UTC) for month in (1, 7)]
    rows = [{"wall": each, "own": each, "day": each, "instant": each.replace(tzinfo=None)} for each in moments]
    options = {"own": {"timezone": "-03:30"}, "day": {"value_type": "timestamp"}}
    vertica.load(rows, default_timezone="Europe/London", column_options=options)
    assert vertica.rows() == [
        (datetime(2020, 1, 1, 23, 30), datetime(2020, 1, 1, 20), date(2020, 1, 1), moments[0]),
        (datetime(2020, 7, 2, 0, 30), datetime(2020, 7, 1, 20), date(2020, 7, 2), moments[1].replace(hour=22)),
    ]


def test_type_defines_a_new_column_with_its_constraints(vertica):
    types = {"id": "INTEGER NOT NULL UNIQUE", "zip": "VARCHAR(5)", "Free Text": "VARCHAR", "price": "decimal(6, 2)"}
    options = {name: {"type": text} for name, text in types.items()}
    _, rejects = vertica.load(
        f"id,zip,Free Text,price\n1,12345,{'x' * 90},1.5\n,1,,\n3,123456,,\n", column_options=options, limit=2
    )
    assert vertica.types() == {"id": "int", "zip": "varchar(5)", "free_text": "varchar(128)", "price": "numeric(6,2)"}
    assert (vertica.rows("id, zip"), [each["column"] for each in rejects]) == ([(1, "12345")], ["id", "zip"])


def test_value_type_converts_by_the_whole_table_and_keeps_null(vertica):
    tokyo = datetime(2020, 7, 1, 21, 0, 0, 500_000)
    table = [
        (False, {"boolean": False, "string": "false"}),
        (0, {"boolean": False, "long": 0, "double": 0.0, "string": "0", "timestamp": datetime(1970, 1, 1, 9)}),
        (-1.75, {"boolean": True, "long": -1, "double": -1.75, "string": "-1.75"}),
        (2.0, {"string": "2.0"}),
        (NOON.timestamp(), {"timestamp": tokyo}),
        ("false", {"boolean": False, "string": "false"}),
        ("12", {"long": 12, "double": 12.0}),
        ("2020-07-01 07:00:00 -0500", {"timestamp": tokyo.replace(microsecond=0)}),
        (NOON, {"boolean": True, "long": 1593604800, "double": 1593604800.5, "timestamp": tokyo}),
        (NOON, {"string": "2020-07-01 21:00:00 +0900"}),
    ]
    cases = [(given, value_type, result) for given, results in table for value_type, result in results.items()]
    row = {f"c{n}": given for n, (given, _, _) in enumerate(cases)}
    options = {f"c{n}": {"value_type": value_type} for n, (_, value_type, _) in enumerate(cases)}
    vertica.load([row, dict.fromkeys(row)], column_options=options, default_timezone="Asia/Tokyo")
    stored, nulls = vertica.rows()
    assert [(each, type(each)) for each in stored] == [(result, type(result)) for _, _, result in cases]
    assert set(nulls) == {None}


def test_value_with_no_counterpart_is_rejected_rather_than_made_zero(vertica):
    options = {"n": {"value_type": "long"}, "b": {"value_type": "boolean"}, "t": {"value_type": "timestamp"}}
    rows = [{"n": "abc"}, {"b": "maybe"}, {"t": 1e18}, {"n": "1"}]
    _, rejects = vertica.load(rows, column_options=options, limit=3, reject_on_materialized_type_error=False)
    assert (vertica.rows("n"), sorted(each["column"] for each in rejects)) == ([(1,)], ["b", "n", "t"])
    with pytest.raises(LoadError, match="boolean or string"):
        vertica.load([{"n": True}], column_options=options)


def test_timestamp_format_reads_and_writes(vertica):
    options = {
        "read": {"type": "TIMESTAMPTZ", "timestamp_format": "%d/%b/%Y:%T.%L", "timezone": "+08:00"},
        "epoch": {"value_type": "timestamp", "timestamp_format": "%s"},
        "written": {"value_type": "string", "timestamp_format": "%F %I%p %3N %:z 100%%", "timezone": "-03:30"},
    }
    vertica.load([{"read": "01/Jul/2020:20:00:00.500", "epoch": "60", "written": NOON}], column_options=options)
    assert vertica.rows() == [(NOON, datetime(1970, 1, 1, 0, 1), "2020-07-01 08AM 500 -03:30 100%")]


@pytest.mark.parametrize("batched", [False, True])
def test_json_payload_creates_its_table_and_loses_nothing(vertica, batched):
    payloads = ['{"ID": 1, "user": {"name": ""}}', "{broken", '{"ID": 2, "tags": [1], "price": 0.10}', None]
    given = [{"json": each, "other": 0} for each in payloads]
    summary, rejects = vertica.load_rows(
        [pa.RecordBatch.from_pylist(given)] if batched else given, json_payload=True, limit=2
    )
    assert (counts(summary), sorted(each["record"] for each in rejects)) == ((4, 2, 2, 0), ["null", "{broken"])
    assert vertica.rows("id, user_name, tags, price") == [(1, "", None, None), (2, None, "[1]", Decimal("0.1"))]


def test_staging_schema_holds_the_loads_own_tables(vertica):
    other = f"{vertica.schema}_staging"
    vertica.run(f"CREATE SCHEMA {other}")
    job = vertica.job("a\n1\n", staging_schema=other)
    outputs = job.stage()
    assert vertica.tables() == []
    assert (job.publish(outputs)["written"], len(vertica.rows(table=f"{other}._beamload_loads"))) == (1, 1)
    vertica.run(f"DROP SCHEMA {other} CASCADE")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "merge"}, "mode is one of insert"),
        ({"copy_mode": "AUTO; DROP"}, "copy_mode is one of"),
        ({"compress": "LZO"}, "compress is one of"),
        ({"pool": 0}, "at least 1"),
        ({"default_timezone": "Mars"}, "Unknown time zone"),
        ({"abort_on_error": True, "rejects": Rejects(5)}, "allows no reject"),
        ({"column_options": {"a": {"typ": "INT"}}}, "cannot have 'typ'"),
        ({"column_options": {"a": {"type": "INT); DROP TABLE t; --"}}}, "not understood"),
        ({"column_options": {"a": {"value_type": "json"}}}, "value_type of column 'a'"),
        ({"password": "literal"}, "env:NAME"),
        ({"tlsmode": "verify-full"}, "tls_cafile"),
        ({"backup_server_node": ["a:b"]}, "HOST:PORT"),
    ],
)
def test_mistaken_option_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        VerticaCopyWrite("vertica://me@db/vdb", "t", **options)
