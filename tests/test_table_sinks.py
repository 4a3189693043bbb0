"""What every table sink does alike."""

import glob
from concurrent.futures import ThreadPoolExecutor

import pytest

from connectors import retries
from proxy import Proxy
from support import TWICE, counts, numbered_csv, write
from table_sinks import KINDS, WITH_PROXY, table_database
from transforms import LoadError
from transforms.errors import OutcomeUnknownError

NOTES = "CREATE TABLE t (id bigint, note varchar(200))"
KEYED = "CREATE TABLE t (id bigint PRIMARY KEY, a varchar(20), b varchar(20))"


@pytest.fixture(params=KINDS)
def database(request):
    with table_database(request.param, request) as database:
        yield database


@pytest.fixture(params=["new table", "existing table"])
def exists(request, database):
    if request.param == "existing table":
        database.run(NOTES)
    return request.param == "existing table"


@pytest.fixture
def served(database):
    if database.port is None:
        pytest.skip("the proxy reaches only a server on this machine")
    return database


def assert_each_row_once(database, rows):
    assert (database.rows("id"), database.tables()) == ([(n,) for n in range(rows)], ["t"])


def assert_untouched(database, exists):
    assert database.tables() == ["t"] * exists
    assert not exists or database.rows() == []


@pytest.mark.usefixtures("exists")
def test_text_is_stored_as_it_was_given(database):
    notes = ["", None, " a ", "\\N", "\\", "a|b,c", "'\"", "\r\n\t", "\1\2\3\4", "\3", "NULL", "é😀", "%s :x"]
    database.load([{"id": n, "note": note} for n, note in enumerate(notes)])
    assert database.rows() == list(enumerate(notes))


def test_names_stay_names(database):
    database.load('"x); DROP TABLE t; --",select\n1,2\n', table="order")
    assert database.tables() == ["order"]
    summary, _ = database.load("select,x_drop_table_t\n4,3\n", table="order")
    assert (counts(summary), summary["created"]) == ((1, 1, 0, 0), None)


def test_column_that_turns_to_text_late_keeps_what_was_written(database):
    database.load("id,a,b,c\n1,TRUE,1.10,2024-01-02T03:04\n--\nid,a,b,c\n2,maybe,x,never\n")
    assert database.rows() == [(1, "TRUE", "1.10", "2024-01-02T03:04"), (2, "maybe", "x", "never")]


def test_bad_rows_are_saved_with_their_place_and_stop_the_load_past_the_limit(database):
    database.run("CREATE TABLE t (id bigint NOT NULL, note varchar(200))")
    content = "id,note\n1,good\nx,no number\n,no id\n4,good\n"
    with pytest.raises(LoadError, match="2 of 4 rows were rejected"):
        database.load(content, limit=1)
    assert_untouched(database, True)
    summary, rejects = database.load(content, limit=2)
    assert (counts(summary), database.rows("id")) == ((4, 2, 2, 0), [(1,), (4,)])
    assert [(each["source"], each["line"], each["record"]["note"]) for each in rejects] == [
        ("in.csv", 3, "no number"),
        ("in.csv", 4, "no id"),
    ]


def test_column_that_the_input_lacks_gets_its_default(database):
    database.run("CREATE TABLE t (id bigint, a bigint DEFAULT 7)")
    database.load([{"id": 1}, {"id": 2, "a": None}, {"id": 3, "a": 8}])
    assert database.rows() == [(1, 7), (2, None), (3, 8)]


def test_column_that_the_table_lacks_fails_or_is_ignored_or_added(database):
    database.run("CREATE TABLE t (id bigint)")
    with pytest.raises(LoadError, match="--new_columns"):
        database.load("id,more\n1,a\n")
    database.load("id,more\n2,b\n", new_columns="ignore")
    database.load("id,more\n3,c\n", new_columns="add")
    assert database.rows() == [(2, None), (3, "c")]


@pytest.mark.parametrize(
    ("mode", "expected", "rows"),
    [
        ("upsert", (4, 2, 0, 2), [(1, "new", "kept"), (2, "last", "B")]),
        ("skip_existing", (4, 1, 0, 3), [(1, "old", "kept"), (2, "first", None)]),
    ],
)
def test_keyed_modes_follow_the_order_of_the_input_and_set_only_its_columns(database, mode, expected, rows):
    database.run(KEYED)
    database.run("INSERT INTO t VALUES (1, 'old', 'kept')")
    summary, _ = database.load("id,a\n1,new\n2,first\n--\nb,id\nB,2\n--\na,id\nlast,2\n", mode=mode)
    assert (counts(summary), database.rows()) == (expected, rows)


def test_upsert_creates_its_table_with_the_key(database):
    with pytest.raises(LoadError, match="needs --key"):
        database.load("id,a\n1,x\n", mode="upsert")
    database.load("id,a\n1,x\n1,y\n", mode="upsert", key="id")
    database.load("id,a\n1,z\n2,z\n", mode="skip_existing")
    assert database.rows() == [(1, "y"), (2, "z")]


def test_replace_empties_a_table_only_when_told_to(database):
    database.load("id\n1\n")
    database.load("id\n2\n3\n", mode="replace")
    with pytest.raises(LoadError, match="--allow_empty"):
        database.load("id\nbad\n", mode="replace", limit=1)
    assert database.rows() == [(2,), (3,)]
    database.load("id\n", mode="replace", allow_empty=True)
    assert database.rows() == []


def test_restarted_replace_leaves_later_rows_alone(database):
    database.run(NOTES)
    job = database.job(numbered_csv(2), mode="replace")
    first = job.publish(job.stage())
    database.load(numbered_csv(1, start=2))
    assert job.publish(job.stage()) == first
    assert_each_row_once(database, 3)


def test_load_id_is_published_once_for_each_table(database):
    assert counts(database.load([{"id": 0}], load_id="it's")[0]) == (1, 1, 0, 0)
    assert counts(database.load([{"id": 0}], load_id="it's")[0]) == (1, 0, 0, 1)
    with pytest.raises(LoadError, match="different input"):
        database.load([{"id": 0}, {"id": 1}], load_id="it's")
    database.run("DROP TABLE t")
    database.load([{"id": 0}, {"id": 1}], load_id="it's")
    assert_each_row_once(database, 2)


def test_only_new_files_are_read(database):
    database.load_by_pipeline(numbered_csv(2), only_new_files=True)
    write("in2.csv", numbered_csv(1, start=2))
    assert counts(database.load_by_pipeline(None, only_new_files=True)[0]) == (1, 1, 0, 0)
    assert_each_row_once(database, 3)


@pytest.mark.usefixtures("exists")
def test_bundles_that_run_twice_leave_each_row_and_reject_once(database):
    summary, rejects = database.load_by_pipeline(numbered_csv(100) + "1,too,many\n", TWICE, limit=1)
    assert (counts(summary), len(rejects), glob.glob("*.part")) == ((101, 100, 1, 0), 1, [])
    assert_each_row_once(database, 100)


@pytest.mark.usefixtures("exists")
def test_restarted_job_publishes_once(database):
    job = database.job(numbered_csv(3))
    job.stage()  # An attempt whose receipts were lost.
    first = job.publish(job.stage())
    assert job.publish(job.stage()) == first
    assert_each_row_once(database, 3)


def test_rows_of_a_failed_attempt_cannot_stand_in_for_lost_ones(database, exists):
    job = database.job(numbered_csv(3))
    outputs = job.stage()
    database.run(f"DELETE FROM {database.tables()[0]}")
    job.stage()
    assert "not all of them are there" in job.publish(outputs)["error"]
    assert_untouched(database, exists)


def test_two_loads_create_one_table(database):
    jobs = [database.job(numbered_csv(3, start)) for start in (0, 3)]
    outputs = [job.stage() for job in jobs]
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(lambda job, staged: job.publish(staged), jobs, outputs))
    assert sorted(summary["created"] is None for summary in summaries) == [False, True]
    assert_each_row_once(database, 6)


@pytest.mark.parametrize("options", [{"mode": "replace"}, {"load_id": "same"}], ids=["replace", "one ID"])
def test_two_loads_at_once_leave_one_input(database, options):
    database.run(NOTES)
    jobs = [database.job([{"id": 0, "note": note}], **options) for note in "ab"]
    outputs = [job.stage() for job in jobs]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda job, staged: job.publish(staged)["error"], jobs, outputs)) == [None, None]
    assert_each_row_once(database, 1)


def test_table_that_appears_meanwhile_never_bends_the_staged_values(database):
    job = database.job("a\n1.25\n")
    outputs = job.stage()
    database.run("CREATE TABLE t (a bigint)")
    assert "created or changed during the load" in job.publish(outputs)["error"]
    assert database.rows() == []


@pytest.mark.parametrize("database", WITH_PROXY, indirect=True)
@pytest.mark.parametrize("deliver", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("moment", ["staging", "publishing"])
def test_lost_connection_leaves_each_row_once(served, exists, moment, deliver):
    cut = getattr(served, "creating" if moment == "publishing" and not exists else moment)
    with Proxy(served.port, deliver=deliver, **cut) as proxy:
        summary, _ = served.load("--\n".join(numbered_csv(2, start) for start in (0, 2, 4)), port=proxy.port)
    assert (proxy.cut.is_set(), counts(summary)) == (True, (6, 6, 0, 0))
    assert_each_row_once(served, 6)


@pytest.mark.parametrize("database", WITH_PROXY, indirect=True)
def test_unanswered_commit_is_not_called_a_failure(served, exists, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.1)
    proxy = Proxy(served.port, deliver=True, stay_down=True, **served.publishing if exists else served.creating)
    with proxy, pytest.raises(OutcomeUnknownError, match="may have been published"):
        served.load(numbered_csv(5), port=proxy.port)
    assert len(served.rows()) == 5
