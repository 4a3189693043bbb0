"""Upsert, skip_existing and replace."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support import TWICE, ByHand, Database, counts, load_csv, load_rows, write
from transforms import LoadError, UsageError


def test_upsert_touches_only_the_supplied_columns(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b text NOT NULL); INSERT INTO t VALUES (1, 'old', 'kept')")
    summary, rejects = load_csv(db, "id,a\n1,new\n2,lacks b\n", TWICE, mode="upsert", limit=1)
    assert (counts(summary), db.rows(), rejects[0]["column"]) == ((2, 1, 1, 0), [(1, "new", "kept")], "b")


def test_upsert_of_rows_leaves_absent_keys_alone(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b text); INSERT INTO t VALUES (1, 'a', 'b'), (2, 'a', 'b')")
    load_rows(db, [{"id": 1, "a": "A"}, {"id": 2, "a": None, "b": "B"}, {"id": 3}], mode="upsert")
    assert db.rows() == [(1, "A", "b"), (2, None, "B"), (3, None, None)]


@pytest.mark.parametrize("mode", ["upsert", "skip_existing"])
@settings(max_examples=12, phases=[Phase.generate])
@given(
    files=st.lists(
        st.tuples(st.booleans(), st.lists(st.tuples(st.none() | st.integers(0, 4), st.integers(-1, 9)), max_size=8)),
        min_size=3,
        max_size=3,
    ),
    chunk_bytes=st.integers(1, 40),
)
def test_keyed_modes_equal_applying_the_rows_one_by_one(db, mode, files, chunk_bytes):
    db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (k int UNIQUE, v int CHECK (v >= 0)); INSERT INTO t VALUES (0, 100)")
    expected, unkeyed = {0: 100}, []
    for number, (swapped, rows) in enumerate(files):
        lines = [("k", "v"), *(("" if key is None else key, value) for key, value in rows)]
        write(f"in{number}.csv", "".join("{},{}\n".format(*line[:: -1 if swapped else 1]) for line in lines))
        for key, value in [row for row in rows if row[1] >= 0]:
            if key is None:
                unkeyed.append((key, value))
            elif mode == "upsert" or key not in expected:
                expected[key] = value
    summary, _ = load_csv(db, mode=mode, key="k", limit="100%", read={"chunk_bytes": chunk_bytes})
    assert db.rows("TABLE t ORDER BY k, v") == sorted(expected.items()) + sorted(unkeyed, key=lambda row: row[1])
    assert summary["written"] == len(expected) + len(unkeyed) - (expected[0] == 100)
    assert summary["read"] == sum(counts(summary)[1:]) == sum(len(rows) for _, rows in files)


@pytest.mark.parametrize(
    ("mode", "content", "expected", "rows"),
    [
        ("append", "A,b,v\n1,1,x\n1,2,y\n", (2, 2, 0, 0), [(1, 1, "x"), (1, 2, "y")]),
        ("append", "A,b,v\n1,1,x\n1,1,y\n,1,z\n", (3, 1, 2, 0), [(1, 1, "x")]),
        ("upsert", "A,b,v\n1,1,x\n1,1,y\n", (2, 1, 0, 1), [(1, 1, "y")]),
        ("skip_existing", "A,b,v\n1,1,x\n1,1,y\n", (2, 1, 0, 1), [(1, 1, "x")]),
    ],
)
def test_key_becomes_a_new_tables_primary_key(db, mode, content, expected, rows):
    summary, _ = load_csv(db, content, mode=mode, key=["A", "b"], limit=2)
    assert (counts(summary), db.rows("TABLE t ORDER BY 1, 2"), db.tables()) == (expected, rows, ["t"])
    assert (
        db.value("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 't_pkey'") == "PRIMARY KEY (a, b)"
    )


@pytest.mark.parametrize(
    ("setup", "key", "message"),
    [
        ("", (), "needs --key"),
        ("", "z", '--key names "z"'),
        ("CREATE TABLE t (a int, b int)", (), "no primary key"),
        ("CREATE TABLE t (a int, b int)", "a", "No unique index"),
        ("CREATE TABLE t (a int, b int PRIMARY KEY)", (), 'lacks "b"'),
    ],
)
def test_upsert_without_a_usable_key_says_what_to_do(db, setup, key, message):
    db.run(setup or "SELECT")
    with pytest.raises(LoadError, match=message):
        load_csv(db, "a\n1\n", mode="upsert", key=key)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "merge"},
        {"mode": "replace", "commit": "chunk"},
        {"mode": "upsert", "commit": "chunk"},
        {"mode": "replace", "only_new_files": True},
    ],
)
def test_options_that_cannot_work_are_refused(db, options):
    with pytest.raises(UsageError):
        load_csv(db, "a\n1\n", **options)


def test_replace_keeps_the_table_and_shows_readers_the_old_rows_or_the_new(db):
    db.run("CREATE TABLE t (a int PRIMARY KEY); CREATE VIEW v AS TABLE t; INSERT INTO t VALUES (1), (2)")
    role, identity = db.new_role(["SELECT ON t"]), "SELECT 't'::regclass::oid, 't_pkey'::regclass::oid"
    before = db.rows(identity)
    with Database(db.port, db.name) as early, Database(db.port, db.name) as reading:
        early.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        reading.run("BEGIN; TABLE t")
        load_csv(db, "a\n2\n3\n", TWICE, mode="replace")
        assert (early.rows(), reading.rows()) == ([(1,), (2,)], [(2,), (3,)])
    assert (db.rows("TABLE v ORDER BY 1"), db.rows(identity)) == ([(2,), (3,)], before)
    assert db.value("SELECT has_table_privilege(%s, 't', 'SELECT')", role)


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "NO ACTION"])
def test_replace_never_changes_another_table(db, action):
    db.run(f"""CREATE TABLE t (a int PRIMARY KEY); CREATE TABLE child (a int REFERENCES t ON DELETE {action});
        INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)""")
    with pytest.raises(LoadError, match="child"):
        load_csv(db, "a\n2\n", mode="replace")
    assert db.rows() == db.rows("TABLE child") == [(1,)]


def test_two_replaces_at_once_leave_one_input(db):
    db.run("""CREATE TABLE t (a int);
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON t EXECUTE FUNCTION slow()""")
    jobs = [ByHand(db.url, f"a\n{n}\n", mode="replace") for n in (1, 2)]
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(ByHand.publish, jobs, [job.stage() for job in jobs]))
    assert [summary["written"] for summary in summaries] == [1, 1]
    assert db.rows() in ([(1,)], [(2,)])
