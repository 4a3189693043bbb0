"""Mappers, and the checks that come before sending."""

from datetime import UTC, datetime
from decimal import Decimal

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors import JsonRead
from connectors.opentsdb import OpenTsdbMapper, OpenTsdbWrite, conflicts
from connectors.opentsdb.points import Points
from opentsdb_stand_in import StandIn
from opentsdb_support import MS, WIDE, T, point, put
from support import counts, write
from transforms import FlattenRecords, UsageError

X = ("host=x",)


@pytest.fixture
def tsd():
    with StandIn() as server:
        yield server


def assert_reasons(rejects, expected):
    assert len(rejects) == len(expected), [reject["reason"] for reject in rejects]
    for reject, words in zip(rejects, expected, strict=True):
        assert words in reject["reason"]


def test_default_mapper_takes_tags_in_every_form(tsd):
    plain = {"metric": ["m"], "value": [1]}
    elements = [
        beam.Row(**point(0, host="x", rack=2)),
        point(1) | {"tags": "rack=2 host=x"},
        point(2) | {"tags": {"rack": "2", "host": "x", "unset": None}},
        pa.table(plain | {"timestamp": [T + 3], "tags": [{"host": "x", "rack": 2}]}),
        pa.table(
            {"metric": ["no", "m"], "value": [0, 1], "timestamp": [T, T + 4]}
            | {"tags": pa.array([{"a": "b"}, {"host": "x", "rack": "2"}], pa.map_(pa.string(), pa.string()))}
        ).slice(1),
    ]
    assert counts(put(tsd, elements)[0]) == (5, 5, 0, 0)
    assert tsd.read("m") == {("host=x", "rack=2"): {MS + 1000 * n: 1 for n in range(5)}}


@pytest.mark.parametrize("flatten", [None, FlattenRecords()])
def test_default_mapper_reads_json_files(tsd, flatten):
    write("in.jsonl", f'{{"metric": "m", "timestamp": {T}, "value": 2.5, "tags": {{"Host": "x"}}}}\n')
    assert counts(put(tsd, JsonRead("in.jsonl", batched=True, flatten=flatten))[0]) == (1, 1, 0, 0)
    assert tsd.read("m") == {("Host=x",): {MS: 2.5}}


def test_wide_row_gives_a_point_for_each_value(tsd):
    content = f"At,Host,Rack,A,b\n{T},x,1,1.5,2\n{T + 1},x,,,3\n,x,1,,\n"
    names = {"metrics": {"a": "temp", "b": "load"}, "tags": {"host": "host", "rack": "r"}, "metric_prefix": "p."}
    summary, _ = put(tsd, content, timestamp="at", fixed_tags={"r": 0}, **names)
    assert (counts(summary), summary["notes"][-1]) == ((3, 2, 0, 1), "Points written: 3.")
    assert tsd.read("p.temp") == {("host=x", "r=1"): {MS: 1.5}}
    assert tsd.read("p.load") == {("host=x", "r=1"): {MS: 2}, ("host=x", "r=0"): {MS + 1000: 3}}


def test_several_mappers_and_functions_share_a_row(tsd):
    def fahrenheit(row):
        return None if row.a == 0 else [point(row.at - T, 32 + 1.8 * row.a / row.b, "f")]

    rows = [beam.Row(at=T + n, host="x", a=a, b=b) for n, (a, b) in enumerate([(10, 1), (2.5, 1), (0, 1), (1, 0)])]
    summary, rejects = put(tsd, rows, OpenTsdbMapper(**WIDE), WIDE | {"metrics": {"a": "again"}}, fahrenheit)
    assert counts(summary) == (4, 3, 1, 0)
    assert tsd.read("f") == {X: {MS: 50, MS + 1000: 36.5}}
    assert tsd.read("a") == tsd.read("again") == {X: {MS: 10, MS + 1000: 2.5, MS + 2000: 0}}
    assert_reasons(rejects, ["raised ZeroDivisionError"])
    assert (list(rejects[0]["record"]), rejects[0]["record"]["at"]) == (["at", "host", "a", "b"], T + 3)


def test_function_gets_the_text_of_a_file_and_its_rejects_have_lines(tsd):
    summary, rejects = put(tsd, "n,v\n1,5\n2,nan\n", lambda row: point(int(row["n"]), row["v"]))
    assert (counts(summary), rejects[0]["line"], tsd.read("m")) == ((2, 1, 1, 0), 3, {X: {MS + 1000: 5}})
    assert counts(put(tsd, "n,v\n1,5\n", lambda row: None)[0]) == (1, 0, 0, 1)


def test_a_series_keeps_one_kind_of_number(tsd):
    values = [5, 5.5, "7", Decimal("1.25"), 1e22, 2**53 + 1, float("nan"), float("-inf"), True, None]
    whole = [5.0, 2**63 - 1, -(2**63), 2**63, 5.5]
    rows = [point(n, v) for n, v in enumerate(values)] + [point(n, v, "net.in") for n, v in enumerate(whole)]
    _, rejects = put(tsd, rows, integers="net.*")
    assert repr(list(tsd.read("m")[X].values())) == "[5.0, 5.5, 7.0, 1.25, 1e+22]"
    assert repr(list(tsd.read("net.in")[X].values())) == repr([5, 2**63 - 1, -(2**63)])
    floats = ["--integers", "not a finite", "not a finite", "not a number", "missing"]
    assert_reasons(rejects, [*floats, "out of range", "not an integer"])


GOOD_TIMES = {
    f"{T}": MS,
    f" {MS + 1}": MS + 1,
    f"{T}.25": MS + 250,
    f"{T + 1}.000000": MS + 1000,
    "2023-11-14T23:13:22.5+01:00": MS + 2500,
    "4291747199": 4291747199000,
    "1970-01-02T00:00:00Z": 86_400_000,
}
BAD_TIMES = {
    "": "missing",
    "0": "too early",
    "-5": "too early",
    "1970-01-02T00:00:00.5Z": "too early",
    f"{MS}000": "after 2105",
    f"{MS}000000000": "after 2105",
    "4294967295": "after 2105",
    f"{T}.0001": "--truncate_timestamps",
    f"{MS}.5": "--truncate_timestamps",
    "20240131": "looks like a date",
    "202401312359": "looks like a date",
    "1.7E+12": "not an ISO",
    "2024-01-31 10:00": "--timezone",
    "infinity": "after 2105",
}


def test_times_are_exact_or_rejected(tsd):
    _, rejects = put(tsd, "at,host,a,b\n" + "".join(f"{at},x,1,\n" for at in GOOD_TIMES | BAD_TIMES), **WIDE)
    assert sorted(tsd.read("a")[X]) == sorted(GOOD_TIMES.values())
    assert_reasons(rejects, BAD_TIMES.values())
    assert {(reject["column"], "also" in reject) for reject in rejects} == {("at", False)}


def test_times_of_python_and_local_times(tsd):
    times = [datetime.fromtimestamp(T + 0.0019, UTC), T + 1.0029, float(MS + 2000), datetime(2023, 11, 14, 23, 13, 23)]
    put(tsd, [point() | {"timestamp": at} for at in times], truncate_timestamps=True, timezone="Europe/Paris")
    assert sorted(tsd.read("m")[X]) == [MS + 1, MS + 1002, MS + 2000, MS + 3000]
    put(tsd, "at,host,a,b\n20231114,x,1,\n", date_format="%Y%m%d", timezone="UTC", **WIDE)
    assert list(tsd.read("a")[X]) == [MS - 80_000_000]


def test_file_from_a_european_spreadsheet(tsd):
    put(tsd, "\ufeffat;host;a;b\r\n14.11.2023 23:13:20;x;1,5;1.234,5\r\n", timezone="Europe/Paris", **WIDE)
    assert (tsd.read("a"), tsd.read("b")) == ({X: {MS: 1.5}}, {X: {MS: 1234.5}})


def test_bad_names_and_tags_are_never_sent(tsd):
    bad = {
        '" " (U+0020)': point(host="a b"),
        "U+0022": point(metric='m","x'),
        "U+20000": point(host="\U00020000"),
        "U+0663": point(**{"٣": "x"}),
        "name is missing": point(metric=None),
        "has 9 tags": point(**dict.fromkeys("abcdefghi", "x")),
        "has 0 tags": point(host=""),
        "not a set of tags": point(host={"a": 1}),
        "is not a set": point() | {"tags": "x"},
        "two values": point() | {"tags": "a=1 a=2"},
        "4,000 bytes": point(host="x" * 4000),
    }
    _, rejects = put(tsd, [*bad.values(), point(host="Zürich/東京-1_a.b")])
    assert_reasons(rejects, bad)
    assert [len(each.points) for each in tsd.puts] == [1]


def test_limits_that_the_server_has_raised_are_used():
    with StandIn(settings={"tsd.storage.max_tags": "9", "tsd.core.tag.allow_specialchars": ' "'}) as tsd:
        assert counts(put(tsd, [point(**dict.fromkeys("abcdefghi", 'a "b"'))])[0]) == (1, 1, 0, 0)


def test_second_value_for_an_instant_is_a_reject(tsd):
    lines = [f"{T},x,1,", f"{MS},x,1.0,", f"{MS},x,2,5", f"{T},y,2,", f"{T},x,,6"]
    summary, rejects = put(tsd, "at,host,a,b\n" + "\n".join(lines), **WIDE)
    assert (counts(summary), rejects[0]["line"]) == ((5, 4, 1, 0), 4)
    assert "a{host=x} already has another value at 2023-11-14T22:13:20.000+00:00" in rejects[0]["reason"]
    assert (tsd.read("a"), tsd.read("b")) == ({X: {MS: 1}, ("host=y",): {MS: 2}}, {X: {MS: 6}})


small = st.integers(0, 3)


@given(st.lists(st.lists(st.lists(st.tuples(small, small, small), min_size=1, max_size=3), min_size=1, max_size=6)))
def test_repeats_are_found_across_batches_and_on_disk(monkeypatch, batches):
    monkeypatch.setattr(conflicts, "_RUN_POINTS", 4)
    seen, stored = conflicts.Seen(), {}
    for batch in batches:
        expected = []
        for row, points in enumerate(batch):
            after = dict(stored)
            if all(after.setdefault(each[:2], each[2]) == each[2] for each in points):
                stored = after
            else:
                expected.append(row)
        columns = np.array([(row, *each) for row, points in enumerate(batch) for each in points]).T
        assert columns[0][seen.admit(Points(*columns, columns[0] < 0))].tolist() == expected
    seen.close()


def test_misspelled_names_fail_the_load(tsd):
    summary, _ = put(tsd, f"at,hosts,a,b\n{T},x,1,2\n", **WIDE)
    assert (summary["error"].split(" It has")[0], tsd.puts) == (
        'in.csv has no column "host". Did you mean "hosts"?',
        [],
    )
    summary, _ = put(tsd, [{"at": T, "host": "x", "a": 1, "B2": 2}], **WIDE)
    assert summary["error"] == 'No row has the field "b". Check the name.'
    assert "--metrics=COLUMN:NAME" in put(tsd, [{}], **WIDE | {"metrics": ["Temp (C)"]})[0]["error"]


@pytest.mark.parametrize(
    "options",
    [
        {"metrics": "a"},
        {"metrics": {"a": "m", "b": "m"}, "tags": "t"},
        {"mappers": [WIDE], "tags": "t"},
        {"mappers": [{"metricks": "a"}]},
        {"mappers": ["a"]},
        {"answer": "all"},
        {"batch_size": 0},
        {"flush_interval": 0},
        {"password": "literal"},
        {"url": "host:4242"},
        {"url": "opentsdb://host?sync"},
    ],
    ids=str,
)
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(UsageError):
        OpenTsdbWrite(**{"url": "opentsdb://me@host"} | options)


def test_addresses():
    urls = ["opentsdb://h", "opentsdb://u:p@h:1/tsdb/", "opentsdb+https://h/api/put", "opentsdb://[::1]", "http://h"]
    shown = [OpenTsdbWrite(url).display_data()["table"] for url in urls]
    assert shown == ["http://h:4242", "http://h:1/tsdb", "https://h", "http://[::1]:4242", "http://h"]
