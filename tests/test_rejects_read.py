"""Fixing rows in the rejects file, and loading them from there."""

import json
from pathlib import Path

import pytest

from connectors import JsonRead, PostgresWrite, RejectsRead
from support import collect, counts, load_csv, pipeline, run_command, saved_rejects, write
from transforms import FlattenRecords, LoadError, Rejects


def fix(*changes):
    text = Path("rejects.jsonl").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    write("fixed.jsonl", text)


def load(db, source, **options):
    rejects = Rejects("100%", "rejects.jsonl")
    with pipeline() as p:
        summaries = collect((p | source(rejects) | PostgresWrite(db.url, "t", rejects=rejects, **options)).summary)
    return counts(summaries[-1])


def reload(db, read=None, **options):
    return load(
        db,
        lambda rejects: RejectsRead("fixed.jsonl", flatten=FlattenRecords(), rejects=rejects, **read or {}),
        **options,
    )


def test_each_kind_of_reject_loads_as_its_file_meant_it(db, commit):
    db.run("CREATE TABLE t (id int CHECK (id > 0), day date, price numeric, note text)")
    rows = ["1;31/01/2024;2,5;a", 'two;03/04/2024;1.234;""', "-3;03/04/2024;1,234;", "4;2024-04-03;1.234;x;y", "5;;?;b"]
    load_csv(db, "ID;Day;Price;Note\n" + "\n".join(rows), limit=4, commit=commit)
    Path("in.csv").unlink()
    fix(('"two"', "2"), ('"-3"', '"3"'), ("x;y", '\\"x;y\\"'))
    assert reload(db, {"decimal_mark": ","}, commit=commit) == (4, 3, 1, 0)
    assert db.texts("t") == [
        "(1,2024-01-31,2.5,a)",
        '(2,2024-04-03,1234,"")',
        "(3,2024-04-03,1.234,)",
        "(4,2024-04-03,1234,x;y)",
    ]
    assert [(each["source"], each["line"]) for each in saved_rejects()] == [("fixed.jsonl", 4)]
    fix(('"Price": "?"', '"Price": 1.234'))
    assert (reload(db), db.texts("price", "id")[-1]) == ((1, 1, 0, 0), "1.234")


def test_doubt_about_a_number_survives_in_the_file(db):
    db.run("CREATE TABLE t (id int, price numeric)")
    load_csv(db, "id;price\n1;1.234\n2;1.500;\n3;7\n", limit=2)
    fix(("1.500;", "1.500"))
    assert reload(db) == (2, 0, 2, 0)
    fix()
    assert (reload(db, {"decimal_mark": ","}), db.texts("price", "id")) == ((2, 2, 0, 0), ["1234", "1500", "7"])


def test_json_keeps_its_absent_keys_its_paths_and_its_strings(db):
    write("in.jsonl", '{"id": 1, "a": {"b": "in"}, "a_b": "top", "doc": {}}\n')

    def source(rejects):
        return JsonRead("in.jsonl", batched=True, flatten=FlattenRecords(keep="doc"), rejects=rejects)

    load(db, source, key="id")
    lines = [
        '{"id": "one", "a": {"b": "new"}}',
        '{"id": "two", "doc": "7", "a": {"b": null}}',
        '{"id": 3, "a": {"b": 1}',
    ]
    write("in.jsonl", "\n".join([*lines, '{"id": 4}', '{"id": 5}']))
    assert load(db, source, mode="upsert") == (5, 2, 3, 0)
    fix(('"id": "one"', '"id": 1'), ('"id": "two"', '"id": 2'), ('\\": 1}', '\\": 1}}'))
    assert reload(db, mode="upsert") == (3, 3, 0, 0)
    expected = [(1, "top", "new", {}), (2, None, None, "7"), (3, None, "1", None)]
    assert db.rows("SELECT id, a_b, a_b_2, doc FROM t WHERE id < 4 ORDER BY id") == expected


def test_file_of_the_first_release_loads(db):
    db.run("CREATE TABLE t (id int, day date)")
    place = {"source": "orders.csv", "line": 41, "column": None, "reason": "Bad."}
    records = [{"id": "7", "day": "2026-12-01"}, "8,2026-12-02"]
    write("fixed.jsonl", "\ufeff" + "".join(json.dumps(place | {"record": each}) + "\r\n\r\n" for each in records))
    assert (reload(db), db.texts("t")) == ((2, 1, 1, 0), ["(7,2026-12-01)"])
    assert "write it as an object" in saved_rejects()[0]["reason"]


@pytest.mark.parametrize("line", ['{"record": {"id": 1}', '{"id": 1}', "[]", '{"record": 1}'])
def test_line_that_an_edit_broke_is_named(line):
    with pytest.raises(LoadError, match=r"fixed\.jsonl, line 2 is not a rejected row"):
        list(RejectsRead(write("fixed.jsonl", f"\n{line}\n")).batches())


def test_command_never_replaces_a_table_with_its_rejects(db):
    load_csv(db, "a,b\n1,2\n3,4,5\n", limit=1)
    fix(("4,5", "45"))
    arguments = ["--input=fixed.jsonl", "--from_rejects", f"--output={db.url}", "--table=t"]
    assert run_command(*arguments, "--mode=replace").returncode == 2
    assert (run_command(*arguments, "--delimiter=,").returncode, db.rows()) == (0, [(1, 2), (3, 45)])
