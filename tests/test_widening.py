"""A column of integers meets a fraction."""

from decimal import Decimal

import pytest

from support import counts, load_csv, load_rows


@pytest.mark.usefixtures("either_route")
def test_inferred_integers_are_widened_in_place(db):
    load_csv(db, "id,n\n1,9007199254740993\n")
    summary, rejects = load_csv(db, "id,n\n2,2.50\n3,x\n4,4\n", new_columns="add", limit=1)
    assert db.types() == {"id": "bigint", "n": "numeric"}
    assert db.texts("n", order="id") == ["9007199254740993", "2.50", "4"]
    assert "Widened the column n to numeric." in summary["notes"]
    assert [reject["line"] for reject in rejects] == [3]


def test_added_column_is_widened_by_rows_too(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    load_rows(db, [{"id": 1, "n": 1}], new_columns="add")
    load_rows(db, [{"id": 2, "n": 0.1}], new_columns="add", mode="upsert")
    assert db.rows() == [(1, 1), (2, Decimal("0.1"))]


@pytest.mark.parametrize(("first", "second"), [({"types": {"n": "bigint"}}, {"new_columns": "add"}), ({}, {})])
def test_fraction_is_rejected_by_a_declared_type_or_without_add(db, first, second):
    load_csv(db, "n\n1\n", **first)
    summary, _ = load_csv(db, "n\n2.5\n3\n", limit=1, **second)
    assert (counts(summary), db.types(), db.rows()) == ((2, 1, 1, 0), {"n": "bigint"}, [(1,), (3,)])


def test_neither_text_nor_a_failed_load_widens(db):
    load_csv(db, "n\n1\n")
    load_csv(db, "n\nx\n2.0\n", new_columns="add", limit=1)
    summary, _ = load_csv(db, "n\nx\n2.5\n", new_columns="add", raise_on_refusal=False)
    assert summary["error"]
    assert (db.types(), db.rows()) == ({"n": "bigint"}, [(1,), (2,)])
