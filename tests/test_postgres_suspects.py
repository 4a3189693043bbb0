"""Rows that constraints refuse are foreseen in bulk, with the outcome of offering the rows one by one."""

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from connectors.postgres.insertion import Sieve
from support import counts, load_csv

TABLES = """
    DROP TABLE IF EXISTS t, parent; CREATE TABLE parent (id integer PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
    CREATE TABLE t (id integer PRIMARY KEY, "a%{{}}" integer CHECK (10 / "a%{{}}" > 2), p integer REFERENCES parent {});
    INSERT INTO t VALUES (0, 1, NULL)
"""


def csv(rows):
    return "id,a%{},p\n" + "".join(",".join("" if each is None else str(each) for each in row) + "\n" for row in rows)


def test_each_kind_of_refusal_costs_one_attempt(db, monkeypatch):
    db.run(TABLES.format(""))
    bad = [(None, 1, 1), (5000, 9, 1), (5001, 1, 9), (0, 1, 1), (1, 1, 1)]
    rows = [row for n in range(1, 2001) for row in [(n, 1, 1), *bad * (n % 500 == 0)]]
    attempts, attempt = [], Sieve.attempt
    monkeypatch.setattr(Sieve, "attempt", lambda *given: attempts.append(1) or attempt(*given))
    summary, rejects = load_csv(db, csv(rows), limit=20)
    assert counts(summary) == (2020, 2000, 20, 0)
    assert [reject["column"] for reject in rejects[:5]] == ["id", "a%{}", "p", "id", "id"]
    assert len(attempts) <= 2 + 20


_ROW = st.tuples(
    st.sampled_from([None, 0, 1, 2, 3]), st.sampled_from([None, 0, 1, 2, 9]), st.sampled_from([None, 1, 2, 9])
)


@pytest.mark.parametrize("more", ["", "UNIQUE"])
@settings(max_examples=8)
@given(rows=st.lists(_ROW, min_size=1, max_size=8))
@example(rows=[(1, 9, 1), (1, 1, 2), (3, 1, 2)])
def test_outcome_is_that_of_inserting_one_by_one(db, more, rows):
    db.run(TABLES.format(more))
    refused = []
    with psycopg.connect(db.url, autocommit=True) as connection:
        for line, row in enumerate(rows, 2):
            try:
                connection.execute("INSERT INTO t VALUES (%s, %s, %s)", row)
            except psycopg.Error:
                refused += [line] * any(each is not None for each in row)  # A row of bare separators is skipped.
    expected = db.rows("SELECT * FROM t ORDER BY 1")
    db.run(TABLES.format(more))
    _, rejects = load_csv(db, csv(rows), limit=20, read={"header": True})
    assert (db.rows("SELECT * FROM t ORDER BY 1"), [reject["line"] for reject in rejects]) == (expected, refused)
