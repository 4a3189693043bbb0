"""JSON text from Arrow columns, read back by Python's own parser."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from transforms import json_text
from transforms.rows import to_batch


@given(st.lists(st.none() | st.text() | st.text('\\"\n\0\x1fu')))
def test_any_text_reads_back(texts):
    column = pa.array(["cut off", *texts], pa.string())[1:]
    assert json.loads(json_text.document(json_text.strings(column))) == texts


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**22), 10**22).map(float)))
def test_floats_read_back_as_the_same_floats(numbers):
    assert repr(json.loads(json_text.document(json_text.values(pa.array(numbers, pa.float64()))))) == repr(numbers)


def test_numbers_that_json_cannot_spell_become_strings():
    odd = json_text.values(pa.array([float("nan"), float("inf"), -float("inf"), None, 0.1], pa.float32()))
    assert odd.to_pylist() == ['"NaN"', '"Infinity"', '"-Infinity"', None, "0.1"]
    loose = json_text.decimals(pa.array(["+1", "007.10", "-.5", "5.", "5.e3", "0", "NaN", None]))
    assert loose.to_pylist() == ["1", "7.10", "-0.5", "5", "5e3", "0", '"NaN"', None]


def test_records_hold_every_type_and_may_leave_out_nulls():
    row = {'"a"': 2**63 - 1, "b": True, "c": Decimal("1.10"), "d": date(2024, 1, 2), "e": {"f": [1]}}
    batch = to_batch([row | {"t": datetime(2024, 1, 2, 3, tzinfo=UTC)}, {"b": False}, {}])
    full = '{"\\"a\\"":9223372036854775807,"b":true,"c":1.10,"d":"2024-01-02","e":{"f": [1]},'
    full += '"t":"2024-01-02T03:00:00.000000Z"}'
    assert json_text.records(batch, omit_nulls=True).to_pylist() == [full, '{"b":false}', "{}"]
    assert json.loads(json_text.records(batch)[2].as_py()) == dict.fromkeys([*row, "t"])


def test_arrays_spell_out_nulls():
    assert json_text.arrays([pa.array(["1", None]), pa.array(['"a"', "2"])]).to_pylist() == ['[1,"a"]', "[null,2]"]
