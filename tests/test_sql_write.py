"""SqlWrite, on SQLite and a real MariaDB."""

import json
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from connectors import SqlWrite
from connectors.sql import sqlite, staging, write
from connectors.sql.catalog import Name
from connectors.sql.session import SqlTable
from proxy import Proxy
from sql_databases import MARIADB, SqlDatabase
from support import ROOT, TWICE, ByHand, counts, numbered_csv, run_command, run_page
from support import write as write_file
from transforms import LoadError, UsageError

only_sqlite = pytest.mark.parametrize("sql", ["sqlite"], indirect=True)
only_mariadb = pytest.mark.parametrize("sql", [MARIADB], indirect=True)


def reasons(rejects):
    return [(each["line"], each["column"]) for each in rejects]


def test_new_table_holds_each_kind_of_value(sql):
    row = {
        "id": 2**63 - 1,
        "Say %s?": "Łódź 東京 😀 '; --\\",
        "flag": True,
        "ratio": 0.5,
        "price": Decimal("1.25"),
        "day": date(2024, 2, 29),
        "seen": datetime(2024, 1, 2, 3, 4, 5, 6),
        "raw": b"\x00\xff",
    }
    summary, _ = sql.load([row, {"id": 1, "tags": [1, "é"]}], key="id", table="order %s")
    assert counts(summary) == (2, 2, 0, 0)
    sparse, full = sql.records("order %s")
    assert list(full.values()) == [*row.values(), None]
    assert json.loads(sparse["tags"]) == [1, "é"]
    assert sql.tables() == ["order %s"]


def test_column_that_turns_to_text_late_keeps_its_spellings(sql):
    by_hand = ByHand(sql.url, "a,b,c\nTRUE,2024-01-02 03:04:05,1e+3\nx,x,x\n", sink=SqlWrite)
    receipts = by_hand.stage()
    assert len({receipt.shape for receipt in receipts if receipt.rows}) == 2
    by_hand.publish(receipts)
    assert sql.rows() == [("TRUE", "2024-01-02 03:04:05", "1e+3"), ("x", "x", "x")]


def test_decimals_get_a_type_that_loses_nothing(sql):
    long = "0." + "123456789" * 5
    sql.load(f"a,b,c,d\n39.67132568359375,1e-40,{long},9007199254740993\n1,1,1,0.5\n")
    values = [Decimal(str(value)) for value in sql.rows("SELECT * FROM t ORDER BY a DESC")[0]]
    assert values == [Decimal(text) for text in ("39.67132568359375", "1e-40", long, "9007199254740993")]
    summary, rejects = sql.load(f"a\n{long}\n2.5\nNaN\n", limit=2)
    assert (counts(summary), reasons(rejects)) == ((3, 1, 2, 0), [(2, "a"), (4, "a")])


def test_times_with_an_offset_are_stored_in_utc_by_every_load(sql):
    summary, _ = sql.load("at\n2024-01-01T12:00:00+02:00\n")
    sql.load([{"at": datetime(2024, 1, 1, 11, tzinfo=UTC)}])
    assert "The column at holds its times in UTC." in summary["notes"]
    assert counts(sql.load("at\ninfinity\n", limit=1)[0]) == (1, 0, 1, 0)
    assert sql.records() == [{"at": datetime(2024, 1, 1, 10)}, {"at": datetime(2024, 1, 1, 11)}]


def test_refused_rows_are_found_with_their_lines(sql):
    sql.run("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL CHECK (n > 0), code VARCHAR(2), f DOUBLE)")
    rows = "id,n,code,f\n1,1,,\n1,2,,\n2,,,\n3,-1,,\n4,1,abc,\n5,1.5,,\n6,1,,inf\n7,1,ab,0.5\n"
    summary, rejects = sql.load(rows, limit=6)
    assert counts(summary) == (8, 2, 6, 0)
    assert [each["line"] for each in rejects] == [3, 4, 5, 6, 7, 8]
    assert {(4, "n"), (6, "code"), (7, "n"), (8, "f")} <= set(reasons(rejects))
    assert sql.rows() == [(1, 1, None, None), (7, 1, "ab", 0.5)]


def test_failed_load_leaves_no_table_column_or_row(sql):
    with pytest.raises(Exception, match="limit is 0"):
        sql.load("id\n1\n1\n", key="id")
    assert sql.tables() == []
    sql.load("id\n1\n", key="id")
    for mode in ("append", "replace"):
        with pytest.raises(Exception, match="limit is 0"):
            sql.load("id,more\n2.5,x\n2.5,y\n", new_columns="add", mode=mode)
    assert sql.types() == {"id": "BIGINT" if sql.kind == "sqlite" else "DECIMAL(65, 30)"}
    assert (sql.tables(), sql.rows()) == (["t"], [(1,)])


def test_first_row_of_a_key_wins_or_the_last(sql):
    rows = "a,b,v\nx,1,first\nX,1,upper\nx ,1,spaced\nx,1,last\n"
    assert counts(sql.load(rows, mode="skip_existing", key=["a", "b"])[0]) == (4, 3, 0, 1)
    assert counts(sql.load(rows, mode="skip_existing")[0]) == (4, 0, 0, 4)
    assert sql.rows("SELECT v FROM t ORDER BY v") == [("first",), ("spaced",), ("upper",)]
    assert counts(sql.load(rows + "y,2,new\n", mode="upsert")[0]) == (5, 4, 0, 1)
    assert sql.rows("SELECT v FROM t ORDER BY v") == [("last",), ("new",), ("spaced",), ("upper",)]


def test_upsert_keeps_omitted_columns_and_matches_by_its_own_key_alone(sql):
    sql.run("CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE, kept INT NOT NULL)")
    sql.run("INSERT INTO t VALUES (1, 10, 5), (2, 20, 6)")
    summary, rejects = sql.load("id,code\n1,11\n3,30\n", mode="upsert", limit=1)
    assert (counts(summary), rejects[0]["line"]) == ((2, 1, 1, 0), 3)
    assert counts(sql.load("id,code,kept\n4,20,7\n", mode="upsert", limit=1)[0]) == (1, 0, 1, 0)
    assert sql.rows() == [(1, 11, 5), (2, 20, 6)]


def test_upsert_counts_a_key_once_across_pieces(sql):
    by_hand = ByHand(sql.url, "id,v\n1,a\n2,b\n1,c\n", sink=SqlWrite, mode="upsert", key="id")
    assert counts(by_hand.publish(by_hand.stage())) == (3, 2, 0, 1)
    assert sql.rows() == [(1, "c"), (2, "b")]


def test_last_row_wins_among_keys_that_the_tables_collation_takes_for_one(sql):
    sql.run(f"CREATE TABLE t (k VARCHAR(9) {'COLLATE NOCASE' * (sql.kind == 'sqlite')} PRIMARY KEY, v INT)")
    for rows, last in [("a,1\nA,2", 2), ("a,3\nA,4", 4), ("a,5\nA,6\na,7", 7)]:
        sql.load(f"k,v\n{rows}\n", mode="upsert")
        assert sql.rows() == [("a", last)]


def test_columns_are_added_and_inferred_integers_widened(sql):
    sql.load("id,n,fixed\n1,9007199254740993,1\n", key="id", types={"fixed": "bigint"})
    sql.run("CREATE INDEX by_n ON t (n)")
    summary, rejects = sql.load("id,n,fixed,note\n2,2.5,2,Ж\n3,3,3.5,\n", new_columns="add", limit=1)
    assert sql.rows() == [(1, 9007199254740993, 1, None), (2, 2.5, 2, "Ж")]
    assert reasons(rejects) == [(3, "fixed")]
    assert sql.types()["n"] in ("NUMERIC", "DECIMAL(65, 30)")
    assert any(note.startswith("Widened the column n") for note in summary["notes"])
    if sql.kind == "sqlite":
        assert sql.rows("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("form", [", FOREIGN KEY (id)", ""])
def test_replace_keeps_the_table_and_never_cascades(sql, form):
    sql.load("id\n1\n", key="id")
    sql.load("id\n2\n", mode="replace")
    sql.run(f"CREATE TABLE child (id BIGINT{form} REFERENCES t (id) ON DELETE CASCADE)")
    with pytest.raises(Exception, match="cascade into child"):
        sql.load("id\n3\n", mode="replace")
    assert sql.rows() == [(2,)]


@only_mariadb
def test_replace_never_cascades_into_another_database(sql):
    sql.load("id\n1\n", key="id")
    home = sql.engine.url.database
    child = f"CREATE TABLE {home}_b.t (id BIGINT, FOREIGN KEY (id) REFERENCES {home}.t (id) ON DELETE SET NULL)"
    sql.run(f"CREATE DATABASE {home}_b", child)
    with pytest.raises(LoadError, match=f"cascade into {home}_b.t"):
        sql.load("id\n2\n", mode="replace")


def test_repeated_bundles_and_loads_add_no_duplicate(sql):
    assert counts(sql.load(numbered_csv(50), TWICE, load_id="monday")[0]) == (50, 50, 0, 0)
    assert sql.load(numbered_csv(50), TWICE, load_id="monday")[0]["written"] == 0
    assert sql.load(numbered_csv(50), only_new_files=True)[0]["written"] == 0
    assert len(sql.rows()) == 50
    sql.run("DROP TABLE t", "CREATE TABLE t (id INT, note TEXT)")
    assert sql.load(numbered_csv(50), only_new_files=True)[0]["written"] == 50


def test_lost_staging_fails_the_load_and_an_old_one_is_dropped(sql, monkeypatch):
    killed = ByHand(sql.url, "id\n1\n", sink=SqlWrite)
    receipts = killed.stage()
    sql.load("id\n2\n")
    assert len(sql.tables()) == 2
    monkeypatch.setattr(staging, "LEASE_SECONDS", -5)
    sql.load("id\n3\n")
    assert "not all of them are there" in killed.publish(receipts)["error"]
    assert (sql.tables(), sql.rows()) == (["t"], [(2,), (3,)])


def test_chunks_commit_straight_to_the_table(sql):
    sql.run("CREATE TABLE t (id INT PRIMARY KEY)")
    sql.load("id\n1\n2\n", TWICE, commit="chunk", mode="skip_existing")
    summary, _ = sql.load("id\n2\n3\n", commit="chunk", limit=1)
    assert counts(summary) == (2, 1, 1, 0)
    assert "at least once" in summary["notes"][0]
    assert sql.rows() == [(1,), (2,), (3,)]


@only_mariadb
def test_mariadb_changes_no_value_even_when_it_is_not_strict(sql):
    sql.run(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9), small TINYINT UNSIGNED, at DATETIME,"
        "price DOUBLE(5,2), size ENUM('s','m'), clock TIME) CHARSET latin1"
    )
    bad = {
        "name": "東京",
        "small": 256,
        "at": "2024-01-01 00:00:00.5",
        "price": "1.005",
        "size": "x",
        "clock": "1:02:03.5",
    }
    rows = [{"id": n + 1, name: value} for n, (name, value) in enumerate(bad.items())]
    _, rejects = sql.load([*rows, {"id": 0, "name": "é", "added": "東京"}], limit=6, new_columns="add")
    assert sorted(each["column"] for each in rejects) == sorted(bad)
    assert sql.rows("SELECT id, name, added FROM t") == [(0, "é", "東京")]


@only_mariadb
def test_mariadb_reads_no_number_as_something_else(sql):
    sql.run("CREATE TABLE t (flag BIT(1), mask BIT(16), year YEAR, size ENUM('s','7'), tags SET('a'), id BINARY(2))")
    _, rejects = sql.load("flag,mask,year,size,tags,id\n1,12,2024,7,a,\\x00ff\n,,24,,,\n,,,1,,\n,,,,1,\n", limit=4)
    assert sql.rows("SELECT flag + 0, mask + 0, year, size, tags, id FROM t") == [(1, 12, 2024, "7", "a", b"\0\xff")]
    assert reasons(rejects) == [(3, "year"), (4, "size"), (5, "tags")]


@only_mariadb
def test_null_does_not_become_the_present_time(sql):
    sql.run("CREATE TABLE t (id INT, at TIMESTAMP NOT NULL, seen TIMESTAMP NULL)")
    _, rejects = sql.load("id,at,seen\n1,,\n2,2024-01-02 03:04,\n", limit=1)
    assert (reasons(rejects), sql.rows()) == ([(2, "at")], [(2, datetime(2024, 1, 2, 3, 4), None)])


@only_mariadb
def test_table_that_cannot_roll_back_is_refused(sql):
    sql.run("CREATE TABLE t (id INT) ENGINE=MyISAM")
    with pytest.raises(Exception, match="ENGINE=InnoDB"):
        sql.load("id\n1\n")


@only_mariadb
def test_connection_lost_after_the_table_was_made_leaves_each_row_once(sql, mariadb_port):
    with Proxy(mariadb_port, b"INSERT INTO `t` ") as proxy:
        summary, _ = sql.load(numbered_csv(20), url=sql.url.replace(str(mariadb_port), str(proxy.port)))
    assert (proxy.cut.is_set(), counts(summary), len(sql.rows()), sql.tables()) == (True, (20, 20, 0, 0), 20, ["t"])


@only_mariadb
def test_load_that_loses_a_deadlock_tries_again(sql):
    sql.run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE ballast (n INT)")
    load = ByHand(sql.url, "id\n1\n2\n", sink=SqlWrite)
    receipts = load.stage()
    waiting = "SELECT 1 FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'"
    with sql.engine.connect() as other, ThreadPoolExecutor() as pool:
        # The server rolls back the transaction that has done less.
        for statement in ("BEGIN", "INSERT INTO ballast SELECT seq FROM seq_1_to_500", "INSERT INTO t VALUES (2)"):
            other.exec_driver_sql(statement)
        published = pool.submit(load.publish, receipts)
        while not sql.rows(waiting) and not published.done():
            time.sleep(0.15)
        other.exec_driver_sql("INSERT INTO t VALUES (1)")
        other.exec_driver_sql("ROLLBACK")
    assert (published.result()["error"], sql.rows()) == (None, [(1,), (2,)])


def test_loads_that_create_one_table_at_once_both_arrive(sql):
    loads = [ByHand(sql.url, f"id,n,at\n{n},1.5,2024-01-01T00:00Z\n", sink=SqlWrite, key="id") for n in range(3)]
    staged = [load.stage() for load in loads]
    with ThreadPoolExecutor() as pool:
        assert [each["error"] for each in pool.map(ByHand.publish, loads, staged)] == [None] * 3
    assert (sql.tables(), len(sql.rows())) == (["t"], 3)


@only_mariadb
def test_password_stays_out_of_messages(sql):
    url = sql.url.replace("root@", "root:hunter2@")
    done = run_command(f"--input={write_file('t.csv', 'id')}", f"--output={url}", module="load")
    assert (done.returncode, "Access denied" in done.output, "hunter2" in done.output) == (1, True, False)


@only_mariadb
def test_password_may_hold_any_character(sql, monkeypatch):
    monkeypatch.setenv("SECRET", "é東")
    user = f"{sql.engine.url.database}@localhost"
    sql.run(f"CREATE USER {user} IDENTIFIED BY 'é東'", f"GRANT ALL ON * TO {user}")
    sql.load("id\n1\n", url=sql.url.replace("root", sql.engine.url.database), password="env:SECRET")
    assert sql.rows() == [(1,)]


@only_mariadb
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("", "Name the database"),
        ("shop?sslmode=require", "sslmode"),
        ("shop?connect_timeout=soon", "soon"),
        ("shop?ssl_ca=absent.pem", "No such file"),
    ],
)
def test_mistake_in_the_url_is_named(sql, ending, message):
    with pytest.raises(UsageError, match=message):
        SqlWrite(f"{sql.url.rpartition('/')[0]}/{ending}", "t").new_load().check()


@only_sqlite
@pytest.mark.parametrize("holding", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM t"])
def test_sqlite_is_waited_for_while_another_writes_or_reads(sql, monkeypatch, holding):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    sql.run("CREATE TABLE t (id INT)")
    with closing(sqlite3.connect("test.db", isolation_level=None, check_same_thread=False)) as other:
        other.executescript(holding)
        threading.Timer(0.7, other.commit).start()
        sql.load("id\n1\n")
    assert sql.rows() == [(1,)]


@only_sqlite
def test_text_that_sqlite_would_turn_into_another_number_is_rejected(sql):
    sql.run("CREATE TABLE t (code STRING(32))")
    _, rejects = sql.load("code\n007\n7\nabc\n1.10\n", limit=2)
    assert (reasons(rejects), sql.rows()) == ([(2, "code"), (5, "code")], [(7,), ("abc",)])


def test_postgresql_is_written_to_by_its_own_sink(db):
    summary, _ = SqlDatabase(db.url).load("n\n1.10\n", url=db.url.replace("postgresql:", "postgresql+psycopg2:"))
    assert (summary["table"], db.texts("n")) == ("public.t", ["1.10"])


def test_plain_sql_serves_a_database_that_has_no_dialect_here(db, monkeypatch):
    monkeypatch.setattr(
        write, "_destination", lambda address, table, types: SqlTable(address, Name(None, table), types)
    )
    other = SqlDatabase(db.url)
    other.load("id,n,at\n1,1,2024-01-01 10:00\n2,2,\n", key="id")
    summary, _ = other.load("id,n,note\n2,2.5,x\n3,3,y\n,4,z\n", mode="upsert", new_columns="add", limit=1)
    assert counts(summary) == (3, 2, 1, 0)
    assert other.rows() == [(1, 1, datetime(2024, 1, 1, 10), None), (2, 2.5, None, "x"), (3, 3, None, "y")]


@pytest.mark.parametrize("url", ["nonsense", "sqlite://", "sqlite://t.db", "mysql://me:se@cret@127.0.0.1/shop"])
def test_malformed_url_is_refused_without_being_shown(url):
    with pytest.raises(UsageError) as caught:
        SqlWrite(url, "t")
    assert "cret" not in str(caught.value)


@only_mariadb
def test_page_runs(sql):
    shutil.copy(ROOT / "pipelines/example_orders.csv", "orders.csv")
    run_page("sql.md", {"mysql://me@db/shop": sql.url})
    assert len(sql.records("orders")) == len(SqlDatabase("sqlite:///shop.db").records("orders")) == 5


@only_sqlite
def test_keys_that_flatten_alike_keep_their_columns(sql):
    for content in ('{"a": {"b": 1}, "a_b": 2}', '{"a": {"b": 3}}'):
        run_command(f"--input={write_file('t.jsonl', content)}", f"--output={sql.url}", module="load")
    assert sql.records() == [{"a_b": 2, "a_b_2": 1}, {"a_b": None, "a_b_2": 3}]


def test_preview_creates_no_file():
    write_file("t.csv", "id\n1\n")
    done = run_command("--input=t.csv", "--output=sqlite:///t.db", "--preview", module="load")
    assert ('"id" BIGINT' in done.output, Path("t.db").exists()) == (True, False)


def test_unknown_type_is_named():
    with pytest.raises(LoadError, match="'int; DROP' for column 'a'"):
        SqlWrite("sqlite:///t.db", "t", types={"a": "int; DROP"}).new_load().check()
