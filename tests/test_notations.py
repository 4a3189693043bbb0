"""Decimal commas, thousands marks and dates that are not ISO: decided once for a column, from all its values."""

import json
import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from connectors import CsvRead, JsonRead, PostgresWrite
from connectors.csv.format import CsvFormat
from support import TWICE, collect, load_csv, pipeline, saved_rejects, write
from transforms import LoadError, Rejects, survey
from transforms.cast import Spelling
from transforms.column_types import DECIMAL, EMPTY, TEXT, ColumnType, common_type
from transforms.notation import NOTATIONS, matches
from transforms.notes import column_note, merge_notes
from transforms.respell import cast_field, infer_field

SMALL = {"chunk_bytes": 60}


def csv(values, delimiter=","):
    return f"id{delimiter}v\n" + "".join(f'{n}{delimiter}"{value}"\n' for n, value in enumerate(values))


def parts(values, delimiter=",", **options):
    """The column's field and text, for each value by itself."""
    read = CsvRead(write("in.csv", csv(values, delimiter)), **{"chunk_bytes": 1, "header": True} | options)
    return [(batch.schema.field("v"), batch["v"]) for batch, _ in read.batches()]


def inferred(values, *arguments, **options):
    batches = parts(values, *arguments, **options)
    column_type, notes = EMPTY, set()
    for field, text in batches:
        found, finding = infer_field(field, text, EMPTY, Spelling())
        column_type, notes = common_type(column_type, found.type), notes | {finding.note} - {None}
    columns = [infer_field(field, text, column_type, Spelling())[0].values for field, text in batches]
    return column_type.name, pa.concat_arrays(columns).cast(pa.string()).to_pylist(), " ".join(merge_notes(notes))


def converted(values, type_name, *arguments, **options):
    """Each value as text, or the reason why it has none."""
    results = []
    for field, text in parts(values, *arguments, **options):
        result, _ = cast_field(field, text, ColumnType.named(type_name), Spelling())
        results += [result.faults.get(row, value) for row, value in enumerate(result.values.cast("string").to_pylist())]
    return results


STAMP = "timestamp without time zone"
DECIDED = [
    (["12", "1,234", "-0,5"], ",", "numeric", ["12", "1.234", "-0.5"], "decimal comma"),
    (["1,234", "2.5"], ",", "numeric", ["1234", "2.5"], "decimal point"),
    (["1,234", "1,234,567", "12,34,567"], ",", "bigint", ["1234", "1234567", "1234567"], "decimal point"),
    (["1.234", " 1.234,50 ", "1,5E-03"], ";", "numeric", ["1234", "1234.50", "0.0015"], "decimal comma"),
    (["1.234", "12.345.678"], ";", "bigint", ["1234", "12345678"], "decimal comma"),
    (["1.234", "2,5"], "\t", "numeric", ["1234", "2.5"], "decimal comma"),
    (["1 234", "1\u00a0234,5", "\u22122,5"], ";", "numeric", ["1234", "1234.5", "-2.5"], "decimal comma"),
    (["1'234", "5"], ",", "bigint", ["1234", "5"], "thousands marks"),
    (["1.234", "2.500"], ",", "numeric", ["1.234", "2.500"], ""),
    (["1.234"] * 60 + ["2.5"], ";", "numeric", ["1.234"] * 60 + ["2.5"], "decimal point"),
    (["03/04/2024", "2024-01-02", "31.1.2024"], ",", "date", ["2024-04-03", "2024-01-02", "2024-01-31"], "day first"),
    (["3/4/2024", "1-31-2024"], ",", "date", ["2024-03-04", "2024-01-31"], "month first"),
    (["2024/1/2", "3 Feb 2024", "March 4, 2024"], ",", "date", ["2024-01-02", "2024-02-03", "2024-03-04"], "not ISO"),
    (["05/05/2024"], ",", "date", ["2024-05-05"], "not ISO"),
    (
        ["1/2/2024 3:04", "1/31/2024 12:04:05 AM", "1/2/2024"],
        ",",
        STAMP,
        ["2024-01-02 03:04:00.000000", "2024-01-31 00:04:05.000000", "2024-01-02 00:00:00.000000"],
        "month first",
    ),
]


@pytest.mark.parametrize("chunk_bytes", [1, 10_000])
@pytest.mark.parametrize(("values", "delimiter", "type_name", "expected", "note"), DECIDED)
def test_any_value_decides_for_its_whole_column(values, delimiter, type_name, expected, note, chunk_bytes):
    *found, notes = inferred(values, delimiter, chunk_bytes=chunk_bytes)
    assert (found, note in notes) == ([type_name, expected], True)
    assert converted(values, type_name, delimiter, chunk_bytes=chunk_bytes) == expected


@pytest.mark.parametrize(
    ("values", "delimiter", "type_name", "advice"),
    [
        (["1,234", "12"], ",", "numeric", "ambiguous.*--decimal_mark"),
        (["1.234", "12"], ";", "numeric", "ambiguous.*--decimal_mark"),
        (["1.000", "12"], ";", "bigint", "ambiguous.*--decimal_mark"),
        (["192.168.100.200"], ",", "bigint", "ambiguous"),
        (["555 123 456"], ",", "bigint", "ambiguous"),
        (["1,234", "1,5", "2.5"], ",", "numeric", r'both "2\.5" \(decimal point\) and "1,5".*--decimal_mark'),
        (["03/04/2024", "05/05/2024"], ",", "date", "ambiguous.*--date_format"),
        (["03/04/2024", "31/01/2024", "01/31/2024"], ",", "date", "both.*--date_format"),
        (["31/01/24"], ",", "date", "--date_format"),
    ],
)
def test_without_a_verdict_text_stays_and_a_typed_column_refuses(values, delimiter, type_name, advice):
    found, text, notes = inferred(values, delimiter)
    assert (found, text) == ("text", values)
    assert re.search(f"stays text.*{advice}", notes)
    assert re.search(advice, converted(values, type_name, delimiter)[0])


def test_stray_value_keeps_a_new_column_text_and_is_the_only_one_refused():
    values = ["1,5", "1,234", "two"]
    assert inferred(values) == (
        "text",
        values,
        'Column "v": stays text, because it holds "two" among values of another type.',
    )
    assert converted(values, "numeric")[:2] == ["1.5", "1.234"]
    assert converted(["1,25", "31/02/2024"], "numeric(3,1)")[0].startswith('"1,25" has more decimal places')
    assert converted(["31/02/2024"], "date") == ['"31/02/2024" is not a date that exists.']


@pytest.mark.parametrize(
    ("values", "reason"),
    [(["1", "NA"], "--null='NA'"), (["1", ""], "--null='\"\"'"), (["$1.50"], "a unit"), (["1", "007"], '"007"')],
)
def test_summary_says_why_numbers_stay_text(values, reason):
    assert reason in inferred(values, chunk_bytes=1000)[2]


def test_decimal_mark_settles_it():
    assert inferred(["1.234", "1,234"], decimal_mark=",")[:2] == ("numeric", ["1234", "1.234"])
    assert inferred(["1.234", "1,234"], ";", decimal_mark=".")[:2] == ("numeric", ["1.234", "1234"])
    assert inferred(["1.5"], decimal_mark=",")[0] == "text"
    assert "decimal comma" in converted(["1.5"], "numeric", decimal_mark=",")[0]


VALUES = sorted({value for values, *_ in DECIDED for value in values} | {"x", "007", "true"})


@given(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4), st.sampled_from(",;"))
def test_result_does_not_depend_on_where_the_file_is_cut(values, delimiter):
    assert inferred(values, delimiter)[:2] == inferred(values, delimiter, chunk_bytes=10_000)[:2]
    for type_name in ("numeric", STAMP):
        assert converted(values, type_name, delimiter) == converted(values, type_name, delimiter, chunk_bytes=10_000)


def test_plain_input_is_read_once(db, monkeypatch):
    monkeypatch.setattr(CsvFormat, "blocks", None)
    load_csv(db, "a,b,c,d\n1.234,2024-01-02,x,1\n2,,y,n/a\n")
    assert list(db.types().values()) == ["numeric", "date", "text", "text"]


def test_batch_that_left_its_source_behind_is_never_guessed(monkeypatch):
    (field, text), _ = parts(["1.234", "2,5"], ";")
    monkeypatch.delitem(survey.surveys, survey.SourceColumn.of(field).survey)
    assert infer_field(field, text, EMPTY, Spelling())[0].type == TEXT
    assert "--decimal_mark" in cast_field(field, text, DECIMAL, Spelling())[0].faults[0]


def write_files_with_late_evidence():
    write("in1.csv", "id;day;price\n" + "".join(f"{n};03/04/2024;{'7' if n < 20 else '1.234'}\n" for n in range(40)))
    write("in2.csv", "price;id;day\n2,5;40;13/04/2024\n")
    rows = [(n, date(2024, 4, 3), Decimal(7 if n < 20 else 1234)) for n in range(40)]
    return [*rows, (40, date(2024, 4, 13), Decimal("2.5"))]


@pytest.mark.parametrize("flags", [(), (TWICE,)])
def test_last_row_of_the_last_file_decides_for_a_new_table(db, flags):
    expected = write_files_with_late_evidence()
    summary, _ = load_csv(db, None, *flags, read=SMALL)
    assert db.rows("SELECT id, day, price FROM t ORDER BY 1") == expected
    assert summary["notes"][1:] == [
        'Column "day": read as dates with the day first.',
        'Column "price": read as numbers with a decimal comma.',
    ]


def test_last_row_of_the_last_file_decides_for_an_existing_table(db, commit):
    expected = write_files_with_late_evidence()
    db.run("CREATE TABLE t (id int, day date, price numeric)")
    load_csv(db, read=SMALL, commit=commit)
    assert db.rows() == expected


def test_last_row_of_the_last_file_decides_for_dicts():
    expected = write_files_with_late_evidence()
    with pipeline() as p:
        rows = collect(p | CsvRead("in*.csv", **SMALL))
    assert sorted((row["id"], row["day"], row["price"]) for row in rows) == expected


def test_respelled_rows_go_back_to_their_text_when_the_column_turns_out_to_be_text(db):
    values = ["1.234,5"] * 20 + ["007"]
    summary, _ = load_csv(db, csv(values), read=SMALL)
    assert (db.texts("v", "id"), summary["notes"][0].startswith('Column "v": stays text')) == (values, True)


def test_ambiguous_dates_load_nothing(db):
    db.run("CREATE TABLE t (id int, v date)")
    with pytest.raises(LoadError, match=r'line 2, column "v": "03/04/2024" is ambiguous.*--date_format'):
        load_csv(db, csv(["03/04/2024", "2024-01-02"]))
    assert (db.rows(), len(saved_rejects())) == ([], 1)


def load_json(db, records, limit=0):
    write("in.jsonl", "".join(json.dumps(each) + "\n" for each in records))
    with pipeline() as p:
        sink = PostgresWrite(db.url, "t", rejects=Rejects(limit, "rejects.jsonl"))
        summaries = collect((p | JsonRead("in.jsonl", batched=True, sink=sink, **SMALL) | sink).summary)
    return summaries[-1]


def test_dates_in_json_are_decided_too_and_its_strings_are_never_numbers(db):
    records = [{"day": "03/04/2024", "n": "1,5", "mixed": n or "x"} for n in (1, 0)] * 5
    summary = load_json(db, [*records, {"day": "13/04/2024", "mixed": 1}, {"mixed": "y"}])
    assert db.rows("SELECT DISTINCT day, n FROM t ORDER BY 1")[:2] == [
        (date(2024, 4, 3), "1,5"),
        (date(2024, 4, 13), None),
    ]
    assert summary["notes"][-1].startswith('Column "mixed": stays text, because its values are of several kinds')
    db.run("TRUNCATE t")
    assert load_json(db, [{"day": "soon"}, {"day": "4/13/2024"}, *records], limit=1)["written"] == 11
    assert db.value("SELECT min(day) FROM t") == date(2024, 3, 4)


def test_columns_with_one_finding_share_a_note():
    notes = [column_note("a", "read as x."), column_note('b": ', "read as x."), "Other."]
    notes += [column_note("c", "read as x."), column_note("c", "stays text.")]
    assert merge_notes(notes) == ["Other.", 'Columns "a", "b\\": ": read as x.', 'Column "c": stays text.']


_NEARLY_EVEN = st.one_of(
    st.from_regex(r"-?[0-9]{1,3}(,[0-9]{1,3})?|[-0-9,. ]{0,4}", fullmatch=True),
    st.from_regex(r"[0-3][0-9]\.[01][0-9]\.20[0-9][0-9]", fullmatch=True),
    st.from_regex(r"[01][0-9][/.][01][0-9]/20[0-9x]4[ T]1[0-9]:[0-9 ]0", fullmatch=True),
    st.none(),
)


@given(st.lists(_NEARLY_EVEN, max_size=3), st.sampled_from(sorted(NOTATIONS)))
@example(["x", "31.01.2024", None, "01.12.1999"], "day first")
@example(["x", "01/31/2024 10:00:59", "12/01/1999 23:59:00"], "month first")
@example(["x", "-1,50", None, "7"], "decimal comma")
def test_shortcut_gives_what_the_patterns_give(values, name):
    notation, text = NOTATIONS[name][1], pa.array(values, pa.string())[1:]
    quick = notation.shortcut(text)
    assert quick is not None or values[:1] != ["x"]
    if quick is not None:
        assert (quick.to_pylist(), matches(text, notation.pattern).false_count) == (
            notation.to_plain(text).to_pylist(),
            0,
        )
