"""CSV into new and existing tables."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from connectors.postgres import head_start
from support import TWICE, counts, load_csv, saved_rejects, write
from transforms import LoadError


def test_new_table_has_only_the_inputs_columns(db):
    header = "ID,Price,OK,Day,At,At UTC,Zip,None\n"
    summary, _ = load_csv(db, header + "1,1.10,TRUE,2024-02-29,2024-02-29T10:00,2024-02-29 10:00+01,007,\n")
    kinds = [
        "bigint",
        "numeric",
        "boolean",
        "date",
        "timestamp without time zone",
        "timestamp with time zone",
        "text",
        "text",
    ]
    assert (
        db.types()
        == summary["created"]
        == dict(zip(["id", "price", "ok", "day", "at", "at_utc", "zip", "none"], kinds, strict=True))
    )
    moments = (date(2024, 2, 29), datetime(2024, 2, 29, 10), datetime(2024, 2, 29, 9, tzinfo=UTC))
    assert db.rows() == [(1, Decimal("1.10"), True, *moments, "007", None)]
    facts = "SELECT relpersistence, reloptions, obj_description(oid) FROM pg_class WHERE relname = 't'"
    assert (db.tables(), db.rows(facts)) == (["t"], [("p", None, None)])


@pytest.mark.parametrize("flags", [(), (TWICE,)])
@pytest.mark.parametrize(
    "values",
    [
        ["TRUE", "false", None],
        ["2024-01-02T03:04:05.10Z", "2024-01-02 03:04+05:30"],
        ["2024-01-02", "2024-01-02 03:04:05", "2024-01-02T03:04"],
        ["1", "1.10", "-0", "1e-05", " 7", "-0.00"],
        ["3/4/2024", "2024-04-03"],
    ],
)
def test_late_text_keeps_the_earlier_rows_as_they_were_written(db, values, flags):
    column = [value for value in values for _ in range(8)] + ["n/a"]
    content = "id,v\n" + "".join(f"{n},{value or ''}\n" for n, value in enumerate(column))
    load_csv(db, content, *flags, read={"chunk_bytes": 40}, date_format="%d/%m/%Y")
    assert (db.types()["v"], db.texts("v", "id"), db.tables()) == ("text", column, ["t"])


def test_each_file_is_read_by_its_own_header(db):
    write("in1.csv", "a,B\n1,\n")
    write("in2.csv", "c;b;A\nx;2024-01-02;2.5\n")
    write("in3.csv", "")
    load_csv(db)
    assert db.types() == {"a": "numeric", "b": "date", "c": "text"}
    assert db.rows() == [(1, None, None), (Decimal("2.5"), date(2024, 1, 2), "x")]


def test_file_without_a_header_fills_the_columns_in_order(db):
    db.run("CREATE TABLE t (name text, twice int GENERATED ALWAYS AS (2 * n) STORED, n int)")
    with pytest.raises(LoadError, match="If it has no header, give --header=false"):
        load_csv(db, "mug,1\n")
    summary, _ = load_csv(db, read={"header": False})
    assert (db.rows(), summary["notes"]) == (
        [("mug", 2, 1)],
        ["The input has no header, so its fields went in order to: name, n."],
    )
    with pytest.raises(LoadError, match="--columns"):
        load_csv(db, "cup\n", read={"header": False})


def test_summary_says_what_was_detected(db):
    summary, _ = load_csv(db, "Stock\n\nitem; n; spare; \nmug; 1; ; \ncup; 2\n;;;\nTotal; 3; ; \n")
    assert (db.types(), counts(summary)) == ({"item": "text", "n": "bigint", "spare": "text"}, (4, 3, 0, 1))
    assert summary["notes"] == [
        "Empty fields past the last named column were left out.",
        "Fields are separated by semicolons.",
        "Rows that hold only separators were skipped.",
        "Short rows were padded with NULL.",
        'Skipped the title "Stock" above the header.',
        "The space after each separator was dropped.",
        'in.csv, line 7 starts with "Total". If it is a row of totals, it does not belong.',
    ]


def test_header_alone_creates_an_empty_table(db):
    assert counts(load_csv(db, "a,b\n")[0]) == (0, 0, 0, 0)
    assert (db.types(), db.rows()) == ({"a": "text", "b": "text"}, [])


def test_types_override_inference(db):
    db.run("CREATE DOMAIN cents AS numeric(4,2)")
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    types = {"N": "int2", "code": "varchar(2)", "price": "cents", "key": "uuid"}
    _, rejects = load_csv(db, f"n,Code,price,key\n1,12,1.5,{key}\n2,123,1.005,\n", limit=1, types=types)
    assert db.types() == {"n": "smallint", "code": "character varying(2)", "price": "cents", "key": "uuid"}
    assert db.rows("SELECT n, code, price::text, key::text FROM t") == [(1, "12", "1.50", key)]
    assert [fault["column"] for fault in [rejects[0], *rejects[0]["also"]]] == ["Code", "price"]


@pytest.mark.parametrize(
    ("types", "message"),
    [({"b": "text"}, '--types names "b"'), ({"a": "txet"}, "txet"), ({"a": "int); DROP TABLE x; --"}, "not one that")],
)
def test_wrong_types_option_creates_nothing(db, types, message):
    with pytest.raises(LoadError, match=message):
        load_csv(db, "a\n1\n", types=types)
    assert db.tables() == []


@pytest.mark.usefixtures("either_route")
def test_existing_columns_decide_the_conversion(db):
    db.run("""CREATE TABLE t (id serial, "Label" text, f float8, r real, i int4, n numeric, kept text DEFAULT 'yes')""")
    load_csv(db, "n,i,r,f,label\n1.5,1234,0.1,1,1.10\n2.250,,,,TRUE\n")
    assert db.texts("t") == ["(1,1.10,1,0.1,1234,1.5,yes)", "(2,TRUE,,,,2.250,yes)"]


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("extra", ["text", "inet"])
def test_edge_values_arrive_whole(db, extra):
    db.run(f"CREATE TABLE t (id int, d date, ts timestamp, tz timestamptz, n numeric, f float8, s text, x {extra})")
    rows = [
        f"1,infinity,-infinity,infinity,NaN,NaN,{'é' * 5},",
        '2,0001-01-01,"9999-12-31 23:59:59.999999","1969-12-31 23:59:59+00",-Infinity,-Infinity,"",',
        f"3,-infinity,,,-{'9' * 900}.{'0' * 899}1,5e-324,x,",
        "4,,,,0.000,-0,,",
    ]
    load_csv(db, "id,d,ts,tz,n,f,s,x\n" + "\n".join(rows))
    assert db.texts("t") == [f"({row})" for row in rows]


def test_end_of_data_marker_is_ordinary_text(db, commit):
    db.run("CREATE TABLE t (a text, b inet)")
    load_csv(db, 'a,b\n\\.,\n"x\n\\.\n",\nz,\n', commit=commit)
    assert db.texts("a") == ["\\.", "x\n\\.\n", "z"]


def test_a_few_very_long_numbers_keep_their_digits_among_short_ones(db):
    values = [str(n) for n in range(3000)] + ["1" + "0" * 800 + ".5", "0." + "7" * 800]
    load_csv(db, "id,n\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values)))
    assert (db.types()["n"], db.texts("n", "id")) == ("numeric", values)


@pytest.mark.usefixtures("either_route")
def test_every_bad_value_is_found_in_one_run(db):
    db.run("CREATE TABLE t (i int, n numeric(5,2), b bool, d date, ts timestamp, s text); INSERT INTO t (i) VALUES (0)")
    good = ["1", "1.5", "t", "2024-01-02", "2024-01-02 03:04", '"two\nlines"']
    bad = ["x", "1.005", "maybe", "2024-02-30", "noon", "a\0b"]
    lines = [good, *([*good[:n], value, *good[n + 1 :]] for n, value in enumerate(bad)), ["ragged"]]
    content = "i,n,b,d,ts,s\n" + "".join(",".join(line) + "\n" for line in lines)
    with pytest.raises(LoadError, match=r"7 of 8 rows were rejected(.|\n)*line 4, column \"i\""):
        load_csv(db, content, read={"chunk_bytes": 100})
    places = [(4, "i"), (6, "n"), (8, "b"), (10, "d"), (12, "ts"), (14, "s"), (15, None)]
    assert [(each["line"], each["column"]) for each in saved_rejects()] == places
    assert (db.texts("i"), db.tables()) == (["0"], ["t"])

    summary, rejects = load_csv(db, content, limit=7)
    assert (counts(summary), db.texts("i")) == ((8, 1, 7, 0), ["0", "1"])
    assert (rejects[1]["source"], rejects[1]["record"]["n"]) == ("in.csv", "1.005")


def test_limit_as_a_share_and_skipped_rows(db):
    db.run("CREATE TABLE t (a int, b int)")
    with pytest.raises(LoadError, match="limit is 24%"):
        load_csv(db, "a,b\n1,1\n,\nx,1\n2,2\n", limit="24%")
    assert counts(load_csv(db, limit="25%")[0]) == (4, 2, 1, 1)


def test_unknown_column_is_named(db):
    db.run("CREATE TABLE t (id int, quantity int)")
    with pytest.raises(
        LoadError, match=r'in\.csv has columns that public\.t lacks: "qantity"\. Did you mean "quantity"'
    ):
        load_csv(db, "id,qantity\n1,2\n")


@pytest.mark.usefixtures("either_route")
def test_rows_that_a_trigger_drops_are_skipped(db):
    db.run("""CREATE TABLE t (a int);
        CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN CASE WHEN NEW.a & 1 = 1 THEN NEW END; END';
        CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd()""")
    assert counts(load_csv(db, "a\n1\n2\n3\n")[0]) == (3, 2, 0, 1)


def test_time_without_an_offset_is_read_in_the_sessions_zone_unless_one_is_given(db):
    db.run(f"CREATE TABLE t (at timestamptz); ALTER DATABASE {db.name} SET timezone = 'Asia/Tokyo'")
    load_csv(db, "at\n2024-01-01 12:00\n")
    load_csv(db, timezone="America/New_York")
    assert [at.astimezone(UTC).hour for (at,) in db.rows()] == [3, 17]


def test_settings_of_the_session_bend_nothing(db, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    monkeypatch.setenv("PGOPTIONS", "-c datestyle=German -c default_transaction_isolation=serializable")
    load_csv(db, "a,b\n2024-01-02,é\nsoon,é\n", read={"chunk_bytes": 1})
    assert db.rows() == [("2024-01-02", "é"), ("soon", "é")]


@pytest.mark.usefixtures("either_route")
def test_names_stay_names(db):
    db.run('CREATE SCHEMA "my.schema"; CREATE TABLE victim (); CREATE TABLE "%s"" {x}" ("a""; --%s" int)')
    load_csv(db, '"a""; --%s"\n1\n', table='%s" {x}')
    load_csv(db, "x'); DROP TABLE victim; --\n1\n", read={"delimiter": ","}, table='"my.schema".t; DROP TABLE victim')
    assert (
        db.rows('TABLE "%s"" {x}"')
        == db.rows('SELECT x_drop_table_victim FROM "my.schema"."t; DROP TABLE victim"')
        == [(1,)]
    )
    assert "victim" in db.tables()


def test_second_role_shares_the_load_records_but_sees_only_its_own(db):
    load_csv(db, "a\n1\n", table="private")
    role = db.new_role(["CREATE ON SCHEMA public"])
    load_csv(db, url=db.url_for(role))
    db.run(f"SET ROLE {role}")
    assert db.rows("SELECT target::text FROM _beamload_loads") == [("t",)]


TEXTS = st.text(st.one_of(st.sampled_from(',"\r\n\\. '), st.characters(codec="utf-8", min_codepoint=1)), max_size=8)
KINDS = {
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "numeric": st.from_regex(r"-?[1-9][0-9]{0,45}(\.[0-9]{1,45})?", fullmatch=True).map(Decimal),
    "float8": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "date": st.dates(),
    "timestamp": st.datetimes(),
    "timestamptz": st.datetimes(datetime(1, 1, 3), timezones=st.just(UTC)),
    "text": TEXTS.map("t{}".format) | TEXTS.filter(lambda text: not any(map(str.isalnum, text))),
}


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=6))
    return kinds, draw(st.lists(st.tuples(*(st.none() | KINDS[kind] for kind in kinds)), min_size=1, max_size=25))


def spell(value, quote):
    text = "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)
    needs_quotes = text == "" or text.startswith('"') or any(char in text for char in ",\r\n")
    return '"' + text.replace('"', '""') + '"' if value is not None and (quote or needs_quotes) else text


@pytest.mark.parametrize("route", ["new table", "staged", "head start", "chunks by INSERT"])
@settings(max_examples=20, phases=[Phase.generate])
@given(
    table=tables(), chunk_bytes=st.integers(1, 400), line_end=st.sampled_from(["\n", "\r\n", "\r"]), seed=st.integers()
)
def test_random_tables_cut_at_random_come_back_exactly(db, monkeypatch, route, table, chunk_bytes, line_end, seed):
    kinds, rows = table
    names, chance = [f"c{n}" for n in range(len(kinds))], random.Random(seed)
    db.run("DROP TABLE IF EXISTS t")
    if route != "new table":
        db.run(f"CREATE TABLE t (id int, {', '.join(map('{} {}'.format, names, kinds))})")
    if route == "head start":
        monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)
    commit = "chunk" if route == "chunks by INSERT" else "atomic"
    if commit == "chunk":
        db.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    expected = [(n, *row) for n, row in enumerate(rows)]
    lines = [",".join(spell(value, chance.random() < 0.2) for value in row) for row in [("id", *names), *expected]]
    load_csv(db, line_end.join(lines) + chance.choice([line_end, ""]), read={"chunk_bytes": chunk_bytes}, commit=commit)
    # A new table holds floats as the decimals that the file spelled.
    columns = [f"{name}::text::float8" if kind == "float8" else name for name, kind in zip(names, kinds, strict=True)]
    found = db.rows(f"SELECT id, {', '.join(columns)} FROM t ORDER BY id")
    assert found == expected
    for position in [n for n, kind in enumerate(kinds, 1) if kind == "numeric"]:
        assert [str(row[position]) for row in found] == [str(row[position]) for row in expected]
