"""Tables as production has them, and the rows that their server refuses."""

import json
from pathlib import Path

import pytest

from connectors.postgres.insertion import Sieve
from support import TWICE, counts, load_csv, load_rows, run_command, saved_rejects, write
from transforms import LoadError

SHOP = """
    CREATE TYPE status AS ENUM ('new', 'paid');
    CREATE TABLE customers (id int PRIMARY KEY);
    INSERT INTO customers VALUES (1), (2);
    CREATE TABLE orders (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        number text NOT NULL UNIQUE,
        customer int NOT NULL REFERENCES customers,
        status status,
        quantity int CHECK (quantity > 0),
        channel text NOT NULL DEFAULT 'web'
    );
    CREATE VIEW paid AS SELECT number, quantity FROM orders WHERE status = 'paid';
    INSERT INTO orders (number, customer, status, quantity, channel) VALUES ('A', 1, 'new', 1, 'phone');
"""
ORDERS = """\
Number,Customer,Status,Quantity
A,2,paid,5
B,1,lost,1
"C
c",1,paid,2
D,9,new,1
E,,new,1
F,1,new,0
G,1,new,many
H,2,new,3
"""


def test_upsert_with_five_kinds_of_bad_row(db):
    db.run(SHOP)
    before = db.rows("TABLE orders")
    options = [f"--input={write('orders.csv', ORDERS)}", f"--output={db.url}", "--mode=upsert", "--key=number"]
    options += ["--rejects=rejects.jsonl", "--report=report.json"]
    explained = [
        (3, "status", "invalid input value for enum status"),
        (6, "customer", "violates foreign key constraint"),
        (7, "customer", "violates not-null constraint"),
        (8, "quantity", "violates check constraint"),
        (9, "Quantity", "is not an integer"),
    ]
    for limit, status in [([], 1), (["--max_rejects=5"], 0)]:
        assert run_command(*options, *limit).returncode == status
        for reject, (line, column, reason) in zip(saved_rejects(), explained, strict=True):
            assert (reject["source"], reject["line"], reject["column"]) == ("orders.csv", line, column)
            assert reason in reject["reason"]
        assert status == 0 or (db.rows("TABLE orders"), db.tables()) == (before, ["customers", "orders"])
    assert counts(json.loads(Path("report.json").read_text())) == (8, 3, 5, 0)
    assert db.rows("SELECT id = 1, number, customer, channel FROM orders ORDER BY 2") == [
        (True, "A", 2, "phone"),
        (False, "C\nc", 1, "web"),
        (False, "H", 2, "web"),
    ]
    assert db.rows("TABLE paid ORDER BY 1") == [("A", 5), ("C\nc", 2)]


def test_any_column_type(db, commit):
    db.run("""
        CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN word AS varchar(3) CHECK (VALUE <> 'no');
        CREATE TABLE "Mixed Case" ("The ID" int, m mood, w word, u uuid, j jsonb, a varchar(3)[], n numeric(4,1)[],
            r daterange, at time(1), twice int GENERATED ALWAYS AS ("The ID" * 2) STORED)""")
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    row = f'1,ok,yes,{key},"{{""a"": 1.10}}","[""x,y"", null]","{{1.5,NULL}}","[2024-01-02,)",10:00:00.5,99'
    summary, _ = load_csv(db, f"the id,m,w,u,j,a,n,r,at,twice\n{row}\n", table="Mixed Case", commit=commit)
    found = db.rows('SELECT m::text, w, u::text, j::text, a, n::text, r::text, at::text, twice FROM "Mixed Case"')
    assert found == [("ok", "yes", key, '{"a": 1.10}', ["x,y", None], "{1.5,NULL}", "[2024-01-02,)", "10:00:00.5", 2)]
    assert any("computes" in note for note in summary["notes"])


@pytest.mark.parametrize(
    ("column_type", "value"),
    [
        ("numeric(4,1)[]", "{1.5,1.55}"),
        ("date[]", "{03/04/2024}"),
        ("timestamp[]", "{2024-01-02 03:04+05}"),
        ("daterange", "[01/02/2024,)"),
        ("varchar(2)[]", "{abc}"),
        ("time(0)", "10:00:00.5"),
        ("time", "10:00:00+02"),
        ("interval", "00:00:00.1234567"),
        ("money", "1.005"),
        ("bit(2)", "111"),
        ("uuid", "x"),
    ],
)
def test_value_that_the_server_would_bend_or_cannot_read_is_a_reject(db, column_type, value):
    db.run(f"CREATE TABLE t (id int, v {column_type})")
    _, rejects = load_csv(db, f'id,v\n1,\n2,"{value}"\n', limit=1)
    assert (db.rows(), [reject["line"] for reject in rejects]) == ([(1, None)], [3])


def test_python_lists_fill_array_columns(db):
    db.run("CREATE TABLE t (words text[], grid int[], documents jsonb[])")
    load_rows(db, [{"words": ['a"\\b', None, "NULL"], "grid": [[1, 2], [3, 4]], "documents": [{"a": 1}, [2], "x"]}])
    assert db.rows("TABLE t") == [(['a"\\b', None, "NULL"], [[1, 2], [3, 4]], [{"a": 1}, [2], "x"])]


def test_partitions_triggers_and_row_security_each_refuse_their_rows(db, commit):
    db.run("""
        CREATE TABLE t (a int, owner text DEFAULT current_user) PARTITION BY RANGE (a);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE FUNCTION no_seven() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN IF NEW.a = 7 THEN RAISE ''unlucky'' USING ERRCODE = ''ZZ007''; END IF; RETURN NEW; END';
        CREATE TRIGGER no_seven BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION no_seven();
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY not_three ON t USING (a <> 3)""")
    role = db.new_role(["CREATE ON SCHEMA public", "SELECT, INSERT ON t"])
    _, rejects = load_csv(db, "a\n1\n3\n7\n20\n2\n", limit=3, url=db.url_for(role), commit=commit)
    assert db.rows() == [(1, role), (2, role)]
    for reject, (line, reason) in zip(rejects, [(3, "row-level"), (4, "unlucky"), (5, "no partition")], strict=True):
        assert (reject["line"], reason in reject["reason"]) == (line, True)


def test_missing_privilege_is_no_rows_fault(db, commit):
    db.run("CREATE TABLE t (a int)")
    with pytest.raises(LoadError, match="permission denied for table t"):
        load_csv(db, "a\n1\n2\n", limit=9, url=db.url_for(db.new_role(["CREATE ON SCHEMA public"])), commit=commit)


@pytest.mark.parametrize("flags", [(), (TWICE,)])
def test_deferred_constraint_is_found_with_its_row(db, commit, flags):
    db.run("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED, b text)")
    summary, rejects = load_csv(db, "a,b\n1,first\n\n2,x\n1,second\n", *flags, limit=1, commit=commit)
    assert (counts(summary), db.rows()) == ((3, 2, 1, 0), [(1, "first"), (2, "x")])
    assert [(each["line"], each["column"], each["record"]) for each in rejects] == [(5, "a", {"a": "1", "b": "second"})]


def test_bad_row_does_not_take_down_rows_that_come_before_their_parent(db, commit):
    db.run("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t)")
    rows = [f"{n},{n + 1}" for n in range(40)]
    _, rejects = load_csv(db, "\n".join(["id,parent", *rows, "99,100", "40,"]), limit=1, commit=commit)
    assert ([reject["line"] for reject in rejects], db.value("SELECT count(*) FROM t")) == ([42], 41)


@pytest.mark.parametrize("every", [1, 7, 100])
def test_many_bad_rows_cost_a_bounded_number_of_statements_each(db, monkeypatch, every):
    attempts, attempt = [], Sieve.attempt
    monkeypatch.setattr(Sieve, "attempt", lambda *arguments: attempts.append(1) or attempt(*arguments))
    db.run(f"CREATE TABLE t (a int CHECK (a % {every} <> 0))")
    summary, rejects = load_csv(db, "a\n" + "".join(f"{n}\n" for n in range(2100)), limit="100%")
    assert [reject["line"] for reject in rejects] == list(range(2, 2102, every))
    assert summary["written"] == db.value("SELECT count(*) FROM t") == 2100 - len(rejects)
    assert len(attempts) < 20 + len(rejects) * (1 + 3 * every.bit_length())


@pytest.mark.parametrize("definition", ["serial", "int GENERATED ALWAYS AS IDENTITY"])
def test_sequence_moves_past_loaded_values_and_never_back(db, commit, definition):
    db.run(f"CREATE TABLE t (id {definition})")
    for content, expected in [("id\n1\n", 2), ("id\n50\n", 51), ("id\n7\n", 52)]:
        load_csv(db, content, commit=commit)
        assert db.value("SELECT nextval('t_id_seq')") == expected
    db.run("ALTER SEQUENCE t_id_seq RESTART WITH 1000")
    load_csv(db, commit=commit)
    assert db.value("SELECT nextval('t_id_seq')") == 1000


def test_sequence_that_the_role_may_not_move_is_named(db):
    db.run("CREATE TABLE t (id serial)")
    summary, _ = load_csv(db, "id\n50\n", url=db.url_for(db.new_role(["CREATE ON SCHEMA public", "INSERT ON t"])))
    assert "may not move the sequence t_id_seq" in summary["notes"][0]


@pytest.mark.usefixtures("either_route")
def test_new_columns_can_be_added_or_ignored(db):
    db.run("CREATE TABLE t (id int)")
    summary, _ = load_csv(db, "id,Extra\n1,x\n", new_columns="ignore")
    assert (db.rows(), "Extra" in summary["notes"][0]) == ([(1,)], True)
    content = "id,Extra,n,zip\n2,TRUE,1,1\n3,maybe,1.5,2\n"
    load_csv(db, content, new_columns="add", types={"id": "text", "zip": "text"}, read={"chunk_bytes": 1})
    assert db.types() == {"id": "integer", "extra": "text", "n": "numeric", "zip": "text"}
    assert db.texts("t", "id") == ["(1,,,)", "(2,TRUE,1,1)", "(3,maybe,1.5,2)"]


def test_failed_load_adds_no_column(db):
    db.run("CREATE TABLE t (id int)")
    with pytest.raises(LoadError, match="rejected"):
        load_csv(db, "id,extra\n1,a\nx,b\n", new_columns="add")
    assert db.types() == {"id": "integer"}


def test_missing_columns_are_named_or_refused(db):
    db.run("CREATE TABLE t (a int, b int, c int DEFAULT 1)")
    assert load_csv(db, "a\n1\n")[0]["notes"] == ['The input lacks "b", so new rows have NULL there.']
    for options in ({"missing_columns": "fail"}, {"mode": "replace"}):
        with pytest.raises(LoadError, match=r'in\.csv lacks "b"'):
            load_csv(db, **options)


def test_role_that_cannot_create_tables(db):
    db.run("CREATE TABLE t (a int PRIMARY KEY); CREATE SCHEMA scratch")
    db.run(f"REVOKE TEMPORARY ON DATABASE {db.name} FROM PUBLIC")
    url = db.url_for(db.new_role(["SELECT, INSERT ON t", "USAGE, CREATE ON SCHEMA scratch"]))
    with pytest.raises(LoadError, match=r"--staging_schema.*--commit=chunk"):
        load_csv(db, "a\n1\n", url=url)
    summary, _ = load_csv(db, "a\n1\n1\n", url=url, commit="chunk", limit=1)
    assert (counts(summary), "at least once" in summary["notes"][0]) == ((2, 1, 1, 0), True)
    load_csv(db, "a\n1\n2\n", url=url, commit="chunk", mode="skip_existing")
    load_csv(db, "a\n3\n", url=url, staging_schema="scratch")
    assert (db.rows(), db.value("SELECT count(*) FROM scratch._beamload_loads")) == ([(1,), (2,), (3,)], 1)


def test_new_table_leaves_the_staging_schema(db):
    db.run("CREATE SCHEMA scratch")
    load_csv(db, "a\n1\n", staging_schema="scratch")
    assert (db.rows("TABLE public.t"), db.tables()) == ([(1,)], ["t"])
