"""The example of docs/adding-a-sink.md."""

import json
import runpy
import sqlite3
from contextlib import closing

import apache_beam as beam
import pytest

from support import ROOT, TWICE, collect, counts, pipeline, saved_rejects, write
from transforms import Rejects

EXAMPLE = ROOT / "examples/document_sink.py"


def stored():
    with closing(sqlite3.connect("orders.db")) as connection:
        return {key: json.loads(body) for key, body in connection.execute("SELECT key, body FROM documents")}


def load(rows, *flags, path="orders.db", key="id"):
    sink = runpy.run_path(str(EXAMPLE))["DocumentWrite"](path, key=key, rejects=Rejects("100%"), raise_on_refusal=False)
    with pipeline(*flags) as p:
        summaries = collect((p | beam.Create(rows) | sink).summary)
    return summaries[-1]


def test_it_is_under_100_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_it_stores_rows_and_rejects_one_without_a_key(capsys):
    write("orders.csv", "Order ID,item\n1,tea\n,jam\n3,it's\n")
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert stored() == {"1": {"Order ID": "1", "item": "tea"}, "3": {"Order ID": "3", "item": "it's"}}
    (reject,) = saved_rejects()
    assert (reject["line"], reject["column"], reject["reason"]) == (3, "Order ID", "A document needs a key.")
    assert reject["record"] == {"Order ID": None, "item": "jam"}
    assert "'read': 3, 'written': 2, 'rejected': 1" in capsys.readouterr().out


def test_repeated_keys_and_bundles_count_once():
    summary = load([{"id": 1, "n": 5}, {"id": 2, "n": 6}, {"id": 1, "n": 5}], TWICE)
    assert counts(summary) == (3, 2, 0, 1)
    assert stored() == {"1": {"id": 1, "n": 5}, "2": {"id": 2, "n": 6}}


@pytest.mark.parametrize(
    ("mistake", "cause"), [({"key": "di"}, "No row has the field"), ({"path": "no/x"}, "Cannot open")]
)
def test_mistake_is_named(mistake, cause):
    summary = load([{"id": 1}], **mistake)
    assert cause in summary["error"]
    assert summary["written"] == 0
