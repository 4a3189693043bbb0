"""The stand-in is as strict, and as careless, as Vertica is documented to be."""

import zlib

import pytest
import vertica_python
from vertica_python import errors


@pytest.fixture
def cursor(stand_in):
    stand_in.run("CREATE TABLE t (a INT PRIMARY KEY, b VARCHAR(3))")
    with vertica_python.connect(dsn=stand_in.url, tlsmode="disable") as connection:
        yield connection.cursor().execute(f"SET SEARCH_PATH TO {stand_in.schema}")


def test_plain_copy_cuts_strings_skips_bad_rows_and_enforces_no_key(stand_in, cursor):
    cursor.copy("COPY t FROM STDIN", "1|éé\n\nx|a\n1|\\n\n")
    assert cursor.execute("SELECT GET_NUM_ACCEPTED_ROWS(), GET_NUM_REJECTED_ROWS()").fetchall() == [[2, 1]]
    assert stand_in.rows() == [(1, "n"), (1, "é")]


def test_definition_commits_the_open_transaction(stand_in, cursor):
    cursor.copy("COPY t FROM STDIN NO COMMIT", "1|a")
    assert stand_in.rows() == []
    cursor.execute("CREATE TABLE u (a INT)").execute("ROLLBACK")
    assert stand_in.rows() == [(1, "a")]


@pytest.mark.parametrize(
    "statement",
    [
        "COPY t FROM STDIN ABORT ON ERROR ENFORCELENGTH",
        "COPY t FROM STDIN WITH (FORMAT csv)",
        "CREATE TABLE u (a TEXT)",
        "CREATE TABLE u (a VARCHAR(65001))",
        "ALTER TABLE t RENAME TO public.u",
        "INSERT INTO t VALUES (1, 'long')",
        "INSERT INTO t VALUES (1, 'a') RETURNING a",
        "SELECT pg_advisory_lock(1)",
    ],
)
def test_what_vertica_does_not_allow_is_refused(cursor, statement):
    with pytest.raises(errors.QueryError):
        cursor.execute(statement)


def test_zlib_framing_is_not_gzip(cursor):
    with pytest.raises(errors.CopyRejected):
        cursor.copy("COPY t FROM STDIN GZIP", zlib.compress(b"1|a"))
