from functools import reduce

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transforms.cast import Spelling
from transforms.column_types import BOOLEAN, DATE, DECIMAL, EMPTY, INTEGER, TEXT, TIMESTAMP, TIMESTAMPTZ, common_type
from transforms.infer import infer
from transforms.names import column_names, match_columns

CASES = [
    ([None], EMPTY),
    (["1", "-2", "0", None], INTEGER),
    ([" 1", "2 "], INTEGER),
    (["1", "9223372036854775808"], DECIMAL),
    (["1", "2.50", ".5", "1e-05", "1.5E10"], DECIMAL),
    (["7", "007"], TEXT),
    (["1.5", "01.5"], TEXT),
    (["+4930123456"], TEXT),
    (["12E3"], TEXT),
    (["0x1F"], TEXT),
    (["1", ""], TEXT),
    (["1", "NaN"], TEXT),
    (["1" * 1001], TEXT),
    (["true", "FALSE"], BOOLEAN),
    (["F", "T"], TEXT),
    (["2024-02-29"], DATE),
    (["2024-02-30"], TEXT),
    (["03/04/2024"], TEXT),
    (["2024-02-29", "2024-02-29T10:00"], TIMESTAMP),
    (["2024-02-29 10:00:00.1234567"], TEXT),
    (["2024-02-29 10:00:00+01", "2024-02-29T10:00:00Z"], TIMESTAMPTZ),
    (["2024-02-29 10:00:00+01", "2024-02-29 10:00:00"], TEXT),
]


def type_of(values, at_least=EMPTY):
    return infer(pa.array(values, pa.string()), at_least, Spelling()).type


@pytest.mark.parametrize(("values", "expected"), CASES)
def test_narrowest_type_that_loses_nothing(values, expected):
    assert type_of(values) == expected


@given(st.lists(st.sampled_from([value for values, _ in CASES for value in values]), min_size=1, max_size=3))
def test_type_does_not_depend_on_batching(values):
    one_by_one = reduce(common_type, (type_of([value]) for value in values))
    widening = reduce(lambda seen, value: type_of([value], seen), values, EMPTY)
    assert type_of(values) == one_by_one == widening


def test_names_are_folded_and_stay_distinct():
    names = [" Order ID ", "order-id", "order_id_2", "Co\u0302te", "नाम", "%", "xmin"]
    assert column_names(names) == ["order_id", "order_id_3", "order_id_2", "côte", "नाम", "column_6", "xmin_"]


def test_long_names_fit_and_stay_distinct():
    first, second = column_names(["é" * 40 + "a", "é" * 40 + "b"])
    assert first != second
    assert max(len(first.encode()), len(second.encode())) <= 63


def test_columns_match_exactly_before_folding():
    columns = ["Status", "status", "Unit Cost", "A b", "a-B"]
    assert match_columns(["status", "Status", "UNIT_COST", "a b"], columns) == ["status", "Status", "Unit Cost", None]
