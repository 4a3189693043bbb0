"""Reading JSON, with no database."""

import gzip
import io
import json
from decimal import Decimal

import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import JsonRead
from connectors.json import Reading, cursor, read_stream
from support import collect, pipeline, write
from transforms import FlattenRecords, LoadError, Rejects
from transforms.batch import lines_of, origin_of
from transforms.json import layout
from transforms.json.values import json_rows

MANY = 40  # Enough rows of one layout for the fast way.


def read(content, name="in.json", records=None, **flatten):
    """The rows, the rejects and the rows' lines."""
    data = content if isinstance(content, bytes) else content.encode()
    reading = Reading.of(records, FlattenRecords(**flatten) if flatten else None)
    parsed = list(read_stream(io.BytesIO(data), name, reading))
    return (
        [row for each in parsed for row in json_rows(each.batch)],
        [reject for each in parsed for reject in each.rejects],
        [line for each in parsed for line in lines_of(each.batch).to_pylist()],
    )


def exactly(text):
    return json.loads(text, parse_float=Decimal)


RECORDS = [{"id": 1, "a": {"b": 'x"],{\\'}}, {"id": 2, "a": {"b": "é"}}]
LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


@pytest.mark.parametrize(
    ("content", "records"),
    [
        (LINES, None),
        (LINES.rstrip(), None),
        ("\ufeff" + LINES.replace("\n", "\r\n\r\n"), None),
        (LINES.replace("\n", "\r"), None),
        (LINES.replace("\n", ",\n"), None),
        (json.dumps(RECORDS), None),
        ("\ufeff" + json.dumps(RECORDS, indent="\t"), None),
        ("".join(json.dumps(each, indent=2) for each in RECORDS), None),
        ("".join(json.dumps([each]) + "\n" for each in RECORDS), None),
        (json.dumps({"n": 1, "skip": [{"items": 0}], "data": {"items": RECORDS}, "z": "}"}), "data.items"),
        ('{"items": [\n' + LINES.replace("\n", ",\n", 1) + "]}", "items"),
        ("".join(json.dumps({"logs": {"log": each}, "other": 1}) + "\n" for each in RECORDS), "logs.log"),
        ("".join(json.dumps({"log": each}, indent=1) for each in RECORDS), "log"),
        (json.dumps({"a.b": RECORDS}) + '\n{"a.b": []}\n', r"a\.b"),
    ],
)
def test_every_form_gives_the_same_records(content, records):
    assert read(content, records=records)[:2] == (RECORDS, [])


def test_one_object_is_one_record():
    assert (
        read(json.dumps(RECORDS[0], indent=2))[0] == read(json.dumps({"a": RECORDS[0]}), records="a")[0] == RECORDS[:1]
    )


def test_document_is_streamed_with_its_lines(monkeypatch):
    monkeypatch.setattr(cursor, "BLOCK_BYTES", 100)
    monkeypatch.setattr(cursor, "MOST_RECORD_BYTES", 20_000)
    records = [{"id": n, "text": "x" * (n % 200)} for n in range(600)]
    monkeypatch.setattr(cursor.Cursor.elements, "__defaults__", (1000,))
    rows, _, lines = read(json.dumps({"before": records, "here": records}, indent=0), records="here")
    assert (rows, lines[:2], lines[-1]) == (records, [2405, 2409], 2405 + 4 * 599)
    with pytest.raises(LoadError, match=r"line 1: the record is longer .* --records"):
        read(json.dumps({"here": records}))


@pytest.mark.parametrize("count", [2, MANY])
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ('{"id": 01, "t": "x"}', "invalid number at character 9"),
        ('{"id": 1., "t": "x"}', "invalid number"),
        ('{"id": 0x1, "t": "x"}', "not valid JSON"),
        ('{"id": NaN, "t": "x"}', "has no NaN"),
        ('{"id": 1, "t": "a\tb"}', "invalid character"),
        ('{"id": 1, "t": "a"b"}', "not valid JSON"),
        ('{"id": 1, "t": "\\ud800"}', "not valid JSON"),
        ('{"id": 1, "t": "x"', "ends too soon"),
        ('{"id": 1, "t": "x"} more', "trailing"),
        ('{"id": 1, "id": 2}', 'key "id" is given twice'),
        ('{"id": 1,"id" :2, "t": "x"}', 'key "id" is given twice'),
        ('{"id": 1, "t": ' + "[" * 5000 + "]" * 5000 + "}", "levels deep"),
        ("null", "not a JSON object"),
        ('{"id": 1, "t": "\udce9"}', "--encoding"),
    ],
)
def test_malformed_line_rejects_only_itself(bad, reason, count):
    good = '{"id": 1, "t": "x"}\n' * count
    rows, (reject,), lines = read(f"{good}{bad}\n{good}".encode(errors="surrogateescape"))
    assert (len(rows), reject["line"], count + 1 in lines) == (2 * count, count + 1, False)
    assert reason in reject["reason"]
    assert reject["record"] == bad.replace("\udce9", "\\xe9")


@pytest.mark.parametrize(
    ("content", "records", "message"),
    [
        ('[{"a": 1},\n{"a": 2}', None, "line 1: the document ends inside|line 2: the document ends inside"),
        ('{"data": [{"a": 1}]', "data", "ends too soon"),
        ('{"data": [], "n": 1}', "items", 'no items. The keys there are: "data", "n"'),
        ('{"data": 3}', "data", "data holds no object"),
        ("id,name\n1,a\n", None, 'starts with "id,name"'),
        ("[{}]".encode("utf-16"), None, "--encoding=utf-16"),
    ],
)
def test_broken_document_is_refused(content, records, message):
    with pytest.raises(LoadError, match=message):
        read(content, records=records)


def test_limits_of_depth_and_columns():
    _, (reject,), _ = read('{"a": ' * 101 + "1" + "}" * 101, separator="_")
    assert "100 levels" in reject["reason"]
    keyed = "".join(f'{{"by": {{"k{n}": 1}}}}\n' for n in range(1700))
    with pytest.raises(LoadError, match=r"1,600 different fields.*--keep"):
        read(keyed, separator="_")
    assert len(read(keyed, keep="by")[0]) == 1700


_keys = st.sampled_from(["a", "b", "a_b", "", 'q":', "é\\"])
_scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
_values = st.recursive(
    _scalars | st.text('a":,\\{}[]\né', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_keys, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=120)
@given(
    st.lists(st.dictionaries(_keys, _values, max_size=3), min_size=1, max_size=4),
    st.lists(
        st.tuples(st.integers(0, 200), st.sampled_from(['"', ":", ",", "}", "{", "\\", "0", " ", ""])), max_size=6
    ),
    st.sampled_from([None, (",", ":")]),
)
def test_layouts_give_what_the_general_parser_gives(records, damages, separators):
    lines = [json.dumps(each, separators=separators, ensure_ascii=False) for each in records]
    damaged = [lines[0][: at % len(lines[0])] + mark + lines[0][at % len(lines[0]) + 1 :] for at, mark in damages]
    content = "\n".join(lines * 3 + damaged)
    assert read("\n".join(lines * 3), "in.jsonl")[0] == list(map(exactly, lines * 3))
    with pytest.MonkeyPatch.context() as patch:
        general = read(content, "in.jsonl", separator="_")
        patch.setattr(layout, "_FEWEST_ROWS", 2)
        assert read(content, "in.jsonl", separator="_") == general


def test_numbers_keep_every_digit_and_each_value_its_own_type():
    lines = ['{"n": 0.12345678901234567890123}', '{"n": 123456789012345678901234}', '{"n": 1}', '{"n": "1"}', "{}"]
    assert read("\n".join(lines))[0] == list(map(exactly, lines))


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
def test_lines_are_split_across_workers_with_their_numbers(name):
    content = "".join("oops\n" if n == 150 else f'{{"id": {n}}}\n' for n in range(1, 201)).encode()
    write(name, gzip.compress(content) if name.endswith("gz") else content)
    rejects = Rejects(1)
    with pipeline() as p:
        batches = collect(p | JsonRead(name, batched=True, chunk_bytes=300, rejects=rejects))
        bad = collect(rejects.output())
    assert len(batches) > 5 or name.endswith("gz")
    assert sum(map(len, batches)) == 199
    assert all(batch["id"].equals(lines_of(batch)) for batch in batches)
    assert [(each["source"], each["line"]) for each in bad] == [(name, 150)]
    assert sum(origin_of(batch).rejected for batch in batches) == 1


def test_dicts_in_another_encoding():
    write("in.json", json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"))
    with pipeline() as p:
        assert_that(p | JsonRead("in.json", encoding="utf-16"), equal_to(RECORDS))


def test_bad_record_without_rejects_fails_the_job():
    with pytest.raises(LoadError, match=r"in.jsonl, line 2: The record is not valid JSON"), pipeline() as p:
        p | JsonRead(write("in.jsonl", '{"a": 1}\n{"a":\n'))
