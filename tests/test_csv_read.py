import bz2
import csv
import gzip
import io
import os
import threading
from datetime import date
from decimal import Decimal

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.io.filesystem import FileMetadata, MatchResult
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import CsvRead
from connectors.csv import chunks, records
from support import collect, pipeline, write
from transforms import LoadError, Rejects, UsageError
from transforms.batch import LINE


def read(content, name="in.csv", **options):
    """Rows as tuples that end with their line, and rejects."""
    parts = list(CsvRead(write(name, content), **options).batches())
    rows = [tuple(row.values()) for batch, _ in parts for row in batch.to_pylist()]
    return rows, [reject for _, rejects in parts for reject in rejects]


def test_dicts_have_the_type_of_their_whole_column():
    write("a.csv", "id,Price,zip,day\n" + "1,2,73301,3/4/2024\n" * 50)
    write("b.csv", "day,zip,Price,id\n,00501,1.10,2\n")
    expected = [{"id": 1, "Price": Decimal(2), "zip": "73301", "day": date(2024, 4, 3)}] * 50
    with pipeline() as p:
        rows = p | CsvRead("*.csv", chunk_bytes=100, date_format="%d/%m/%Y")
        assert_that(rows, equal_to([*expected, {"id": 2, "Price": Decimal("1.10"), "zip": "00501", "day": None}]))


def test_dicts_can_stay_text():
    with pipeline() as p:
        assert_that(p | CsvRead(write("in.csv", "a\n1\n"), infer_types=False), equal_to([{"a": "1"}]))


def test_one_file_is_read_by_several_workers():
    write("in.csv", "a\n" + "123456789\n" * 1000)
    with pipeline() as p:
        batches = p | CsvRead("in.csv", batched=True, chunk_bytes=200)
        seen = collect(batches | beam.Map(lambda batch: (threading.get_ident(), batch[LINE].to_pylist())))
    assert len({thread for thread, _ in seen}) == 2
    assert sorted(line for _, lines in seen for line in lines) == list(range(2, 1002))


def test_only_an_unquoted_empty_field_is_null():
    assert read('a,b,c,d\n,"",NA,null\n')[0] == [(None, "", "NA", "null", 2)]
    assert read('a,b\n"x",')[0] == [("x", None, 2)]
    assert read('a,b\nNA,"NA"\n', null="NA")[0] == [(None, "NA", 2)]


def test_quoted_empty_field_can_be_named_as_null():
    assert read('"a","b"\n"1",""\n', null='""')[0] == [("1", None, 2)]


def test_blank_line_of_a_single_column_is_a_null():
    assert read("a\n1\n\n2\n")[0] == [("1", 2), (None, 3), ("2", 4)]


@pytest.mark.parametrize("chunk_bytes", [1, 7, 20, 1000])
def test_quotes_and_line_breaks_survive_any_cut(chunk_bytes):
    content = 'a,b\r\n5" disk,"x\r\n1,2\r\n"\r\n\r\n\ufeff",\\.\r\n"""",6" tile'
    expected = [('5" disk', "x\r\n1,2\r\n", 2), ('\ufeff"', "\\.", 6), ('"', '6" tile', 7)]
    assert read(content, chunk_bytes=chunk_bytes) == (expected, [])


@settings(max_examples=400)
@given(st.text('a,"\n\r', max_size=40), st.integers(1, 30), st.integers(1, 10))
def test_any_text_reads_as_pythons_csv_module_does(body, chunk_bytes, tail_bytes):
    """Where that module's strict mode objects, we reject a row or refuse the file."""
    reader, expected = csv.reader(io.StringIO(body, newline=""), strict=True), [("x", "y", 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_TAIL_BYTES", tail_bytes)
        patch.setattr(records, "_SLICE_BYTES", tail_bytes)
        patch.setattr(chunks, "_BLOCK_BYTES", chunk_bytes)
        try:
            rows, rejects = read("x,y\nx,y\n" + body, chunk_bytes=chunk_bytes, delimiter=",", skip_rows=0)
        except LoadError as error:
            rows, rejects = None, [{"reason": str(error)}]
    try:
        while (line := reader.line_num + 3) and (fields := next(reader, None)) is not None:
            expected.append((*fields, line))
    except csv.Error:
        assert any("quote" in reject["reason"] for reject in rejects)
    else:
        assert [row for row in ((a or "", b or "", line) for a, b, line in rows) if any(row[:2])] == [
            row for row in expected if len(row) == 3 and any(row[:2])
        ]
        assert {row[-1] for row in expected if len(row) != 3 and any(row[:-1])} <= {each["line"] for each in rejects}


def test_bad_records_are_rejected_with_their_line_and_text():
    rows, rejects = read('a,b\n1,"two\nlines"\n\n2,x,y\n3\n4,"say "hi" now"\n5,z\n')
    assert rows == [("1", "two\nlines", 2), ("5", "z", 8)]
    assert [(each["line"], each["record"]) for each in rejects] == [(5, "2,x,y"), (6, "3"), (7, '4,"say "hi" now"')]
    assert "has 3 fields, but the header has 2" in rejects[0]["reason"]


def test_open_quote_cannot_swallow_the_next_rows_unnoticed():
    rows, (reject,) = read('a,b\n1,"open\n2,"closed"\n3,x\n')
    assert (rows, reject["record"]) == ([("3", "x", 4)], '1,"open\n2,"closed"')
    with pytest.raises(LoadError, match=r"in\.csv, line 3: a quote is never closed"):
        read('a,b\n1,x\n2,"open\n3,y\n')


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_record_past_the_limit_is_refused(name):
    content = b'a,b\n1,x\n2,"' + b"y" * (48 << 20) + b'"\n'
    with pytest.raises(LoadError, match="line 3: the record is longer than the limit of 32 MB"):
        read(gzip.compress(content, 1) if name.endswith("gz") else content, name)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda data: pa.compress(data, "zstd", asbytes=True))],
)
def test_compressed_file_is_read_whole_or_refused(suffix, compress):
    joined = compress(b"a,b\n1,2\n") + compress(b"3,4\n")
    assert read(joined, f"in.csv.{suffix}")[0] == [("1", "2", 2), ("3", "4", 3)]
    with pytest.raises(LoadError, match="Cannot read"):
        read(joined[:-5], f"in.csv.{suffix}")


@pytest.mark.parametrize(
    "content",
    [
        "id;name\n1;a, b\n2;c\n",
        "id\tname\r1\ta, b\r2\tc\r",
        "id|name\n1|a, b\n2|c",
        "sep=;\nid;name\n1;a, b\n2;c\n",
        '\ufeff"id", name \r\n1,"a, b"\r\n,\r\n  \r\n2,c\r\n\r\n',
        '\n\nid,name\n1,"a, b"\n2,c\n',
        'Stock list\nid,name\n1,"a, b"\n2,c\n',
        'id, name\n1, "a, b"\n2, c\n',
        'id,name,\n1,"a, b",\n2,c,""\n',
        'id,name,,\n1,"a, b"\n2,c,,\n',
        'id,name\n1,"a, b",\n2,c,\n',
        "Stock, by name;\n;\nid;name\n1;a, b\n2;c\n",
    ],
)
def test_file_as_people_save_it_reads_like_a_clean_one(content):
    ((batch, rejects),) = CsvRead(write("in.csv", content)).batches()
    assert (batch.drop_columns([LINE]).to_pydict(), rejects) == ({"id": ["1", "2"], "name": ["a, b", "c"]}, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name\nSmith, Jo\nLee, Al\n", "--skip_rows=1"),
        ("item;price, EUR\nmug;1,50\n", "--delimiter"),
        (b"a,b\n1,x\n2,caf\xe9\n", "line 3: the text is not UTF-8.*--encoding"),
        (b"a,b\n1,x,caf\xe9\n", "line 2: the text is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
        ("1,mug,2024-01-02\n2,cup,2024-01-03\n", "line 1 looks like a row of data.*--header=false"),
        ("mug;1,5\ncup;2\n", "--header=false"),
        ("item,Size,\nname,width,height\nmug,1,2\ncup,3,4\n", "line 2 looks like a second row.*--header=2"),
        ("id,price\n,EUR\n1,2\n2,3\n", "--header=2"),
        (b"PK\x03\x04zip", "not a text file"),
        ('a,"b\n1,2\n', "quote"),
    ],
)
def test_unclear_file_gets_a_message_that_names_the_cause(content, message):
    with pytest.raises(LoadError, match=message):
        read(content)


def test_options_settle_what_is_unclear():
    assert read("junk\nname\nSmith, Jo\n", skip_rows=1, delimiter=";")[0] == [("Smith, Jo", 3)]
    for encoding in ("cp1252", "utf-16"):
        assert read("é,b\ncafé,€\n".encode(encoding), encoding=encoding)[0] == [("café", "€", 2)]


def columns(content, **options):
    table = pa.Table.from_batches(batch for batch, _ in CsvRead(write("in.csv", content), **options).batches())
    return table.drop_columns([LINE]).to_pydict()


def test_header_may_be_absent_or_take_two_rows():
    assert columns("\ufeff1,a\n2,b\n", header=False) == {"column_1": ["1", "2"], "column_2": ["a", "b"]}
    assert read("1,a\n2,b\n", header=False, chunk_bytes=1)[0] == [("1", "a", 1), ("2", "b", 2)]
    assert columns("1,a\n2,b\n", header=True) == {"1": ["2"], "a": ["b"]}
    assert columns("1,a\n", header=False, columns=["id", "name"]) == {"id": ["1"], "name": ["a"]}
    assert list(columns(",Size,\nname,width,height\nmug,1,2\n", header=2)) == ["name", "Size width", "Size height"]
    with pytest.raises(LoadError, match="has 2 columns"):
        columns("1,a\n", header=False, columns=["id"])
    with pytest.raises(UsageError, match="--header=false"):
        CsvRead("in.csv", columns=["id"])


@pytest.mark.parametrize("header", ["place,2023,2024", ",0,1", "place,1/22/20,1/23/20", "place,Q1,2024"])
def test_header_may_hold_years_positions_or_dates(header):
    assert len(read(f"{header}\nOslo,n/a,-\nRome,3,4\nBern,5,6\n")[0]) == 3


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_space_after_a_separator_goes_only_if_it_is_the_files_habit(chunk_bytes):
    spaced = 'a, b, c\n1, "x, \ny",  z\n2, , ""\n3, "say ""hi"", ", w\n'
    expected = [("1", "x, \ny", " z", 2), ("2", None, "", 4), ("3", 'say "hi", ', "w", 5)]
    assert read(spaced, chunk_bytes=chunk_bytes) == (expected, [])
    assert columns("a,b\n1, x\n2, y\n3, z\n")["b"] == ["x", "y", "z"]
    assert columns("a,b\n1, x\n2,y\n3, z\n4, z\n")["b"] == [" x", "y", " z", " z"]


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_short_rows_are_padded_only_where_the_whole_file_is_empty(name, monkeypatch):
    monkeypatch.setattr(chunks, "_BLOCK_BYTES", 8)
    content = b"a,b,c,d\n1,x,y\n2,x\n  \n3,x,,\n4,x,y,\n"
    content = gzip.compress(content) if name.endswith("gz") else content
    rows, (reject,) = read(content, name, chunk_bytes=1)
    assert rows == [("1", "x", "y", None, 2), ("3", "x", None, None, 5), ("4", "x", "y", None, 6)]
    assert (reject["record"], "--pad_short_rows" in reject["reason"]) == ("2,x", True)
    assert read(content, name, pad_short_rows=True)[0][1] == ("2", "x", None, None, 3)


def test_late_value_in_a_column_without_a_name_is_kept():
    assert read("a,b,\n1,x,\n2,y,note\n", chunk_bytes=1)[0] == [("1", "x", 2), ("2", "y", "note", 3)]


def test_paths():
    write("data [2024]/a b.csv", "x\n1\n")
    os.mkfifo("pipe.csv")
    assert len(list(CsvRead(["data [2024]/*.csv", "./data [2024]/a b.csv"]).batches())) == 1
    for pattern, message in [("nope*.csv", "No file matches"), ("data [2024]", "is a folder"), ("pipe.csv", "regular")]:
        with pytest.raises(LoadError, match=message):
            list(CsvRead(pattern).batches())


def test_file_that_changes_while_it_is_read_is_refused():
    batches = CsvRead(write("in.csv", "a\n1\n2\n"), chunk_bytes=2).batches()
    next(batches)
    write("in.csv", "a\n1\n2\n3\n")
    with pytest.raises(LoadError, match="changed while"):
        list(batches)


class ShelfFileSystem(LocalFileSystem):
    """A Beam file system with a scheme of its own."""

    @classmethod
    def scheme(cls):
        return "shelf"

    def match(self, patterns, limits=None):
        (found,) = super().match([patterns[0].removeprefix("shelf://")])
        files = [FileMetadata(f"shelf://{each.path}", each.size_in_bytes) for each in found.metadata_list]
        return [MatchResult(patterns[0], files)]

    def open(self, path, *arguments, **options):
        return super().open(path.removeprefix("shelf://"), *arguments, **options)


def test_any_beam_file_system():
    write("a.csv", "n\n1\n2\n")
    write("b.csv.gz", gzip.compress(b"n\n3\n"))
    with pipeline() as p:
        assert_that(p | CsvRead("shelf://*.csv*", chunk_bytes=2), equal_to([{"n": 1}, {"n": 2}, {"n": 3}]))


def test_rejects_without_a_sink():
    write("in.csv", "a,b\n1,2\n3\n")
    rejects = Rejects(limit="50%")
    with pipeline() as p:
        assert_that(p | CsvRead("in.csv", rejects=rejects), equal_to([{"a": 1, "b": 2}]))
        assert_that(rejects.output() | beam.Map(lambda reject: reject["line"]), equal_to([3]), label="rejects")


def test_rejects_are_never_dropped_silently():
    write("in.csv", "a,b\n1,2\n3\n")
    with pytest.raises(LoadError, match=r"in\.csv, line 3"), pipeline() as p:
        p | CsvRead("in.csv")
    with pytest.raises(UsageError, match="would be lost"), pipeline() as p:
        p | CsvRead("in.csv", rejects=Rejects(limit=5))
    rejects, p = Rejects(limit="49%"), pipeline()
    p | CsvRead("in.csv", rejects=rejects)
    rejects.output()
    with pytest.raises(LoadError, match="1 of 2 rows was rejected"):
        p.run()
