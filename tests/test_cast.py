from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transforms import UsageError
from transforms.cast import Spelling, cast
from transforms.column_types import ColumnType

NAIVE, ZONED = "timestamp without time zone", "timestamp with time zone"


def convert(values, type_name, **spelling):
    """Each value's result, or its reason."""
    result = cast(pa.array(values, pa.string()), ColumnType.named(type_name), Spelling.of(**spelling))
    stored = result.values.to_pylist()
    assert all(stored[row] is None for row in result.faults)
    return [result.faults.get(row, value) for row, value in enumerate(stored)]


@pytest.mark.parametrize(
    ("type_name", "text", "expected"),
    [
        ("integer", "+1", 1),
        ("integer", " 007 ", 7),
        ("integer", "3.00", 3),
        ("integer", "1e3", 1000),
        ("integer", "-2147483648", -(2**31)),
        ("integer", "", None),
        ("bigint", "9223372036854775807", 2**63 - 1),
        ("boolean", "t", True),
        ("boolean", "YES", True),
        ("boolean", " off", False),
        ("double precision", "0.1", 0.1),
        ("double precision", "-0.0", 0.0),
        ("double precision", "-Infinity", float("-inf")),
        ("double precision", "100000000000000000000000", 1e23),
        ("real", "16777216", 16777216.0),
        ("numeric", "1.10", "1.10"),
        ("numeric", "1.5e-3", "0.0015"),
        ("numeric", ".5", "0.5"),
        ("numeric", "nan", "NaN"),
        ("numeric(5,2)", "1.500", "1.50"),
        ("numeric(5,2)", "000999.99", "999.99"),
        ("numeric(3,3)", "0.125", "0.125"),
        ("numeric(3,-2)", "12300", "12300"),
        ("numeric(38,10)", "9" * 28, "9" * 28),
        ("date", "2024-02-29", date(2024, 2, 29)),
        ("date", "2024-2-3", date(2024, 2, 3)),
        ("date", "2024-02-03 00:00:00", date(2024, 2, 3)),
        (NAIVE, "2024-02-03", datetime(2024, 2, 3)),
        (NAIVE, "2024-02-03 24:00:00", datetime(2024, 2, 4)),
        (NAIVE, "2024-02-03T04:05:06.1234560", datetime(2024, 2, 3, 4, 5, 6, 123456)),
        (ZONED, "2024-02-03 04:05+01", datetime(2024, 2, 3, 3, 5, tzinfo=UTC)),
        (ZONED, "2024-02-03 04:05:06 UTC", datetime(2024, 2, 3, 4, 5, 6, tzinfo=UTC)),
        ("character varying(3)", "äöü", "äöü"),
    ],
)
def test_value_converts_exactly(type_name, text, expected):
    assert convert([text, None], type_name) == [expected, None]


@pytest.mark.parametrize(
    ("type_name", "text", "reason"),
    [
        ("integer", "0xFFFFFFFF", "is not an integer"),
        ("integer", "1.5", "is not an integer"),
        ("integer", "1_000", "is not an integer"),
        ("integer", "٣", "is not an integer"),
        ("integer", "2147483648", "out of range"),
        ("bigint", "1e99999", "out of range"),
        ("integer", "NA", "--null='NA'"),
        ("date", "null", "--null='null'"),
        ("boolean", "maybe", "is not a boolean"),
        ("real", "1e39", "out of range"),
        ("real", "1e-50", "out of range"),
        ("real", "16777217", "more digits"),
        ("double precision", "1e400", "out of range"),
        ("double precision", "9007199254740993", "more digits"),
        ("double precision", "1,5", "is not a number"),
        ("numeric(5,2)", "12345", "out of range"),
        ("numeric(5,2)", "1.005", "more decimal places"),
        ("numeric(5,2)", "Infinity", "out of range"),
        ("numeric(3,-2)", "12345", "more decimal places"),
        ("numeric(38,10)", "9" * 29, "out of range"),
        ("numeric(38,0)", str(2**256 + 1), "out of range"),
        ("numeric", "1.2.3", "is not a number"),
        ("numeric", "1-2", "is not a number"),
        ("date", "2024-02-30", "not a date that exists"),
        ("date", "0000-01-01", "not a date that exists"),
        ("date", "03/04/2024", "--date_format"),
        ("date", "2024-02-03 10:00", "time of day"),
        (NAIVE, "2024-02-03 10:00:00.1234567", "digits below a second"),
        ("timestamp(0) without time zone", "2024-02-03 10:00:00.5", "digits below a second"),
        (NAIVE, "2024-02-03 10:00:00+02:00", "--timezone"),
        (NAIVE, "2024-02-03 10:00:60", "not a timestamp that exists"),
        (ZONED, "2024-02-03 10:00:00", "--timezone"),
        (ZONED, "2024-02-03 10:00:00 PST", "not an ISO timestamp"),
        ("character varying(3)", "abc ", "too long"),
        ("text", "a\0b", "NUL"),
    ],
)
def test_value_that_would_change_gets_a_reason(type_name, text, reason):
    assert reason in convert([text], type_name)[0]


NEAR_MISSES = st.one_of(
    st.text("0123456789+-.eEx nNaIif", max_size=8),
    st.from_regex(r"-?[0-9]{1,22}(\.[0-9]{1,4})?", fullmatch=True),
    st.from_regex(
        r"(0000|0001|2023|2024|9999)-(0[0-3]|1[0-3])-(0[01]|2[6-9]|3[012])"
        r"([T ](00|02|23|24)(:[056]0(:[056]0(\.[05]{1,8})?)?)?(Z|[+-](01|15|23|24)(:?[036]0)?)?)?",
        fullmatch=True,
    ),
    st.sampled_from([None, "t", "No", "true ", "1", "inf", "nan(1)"]),
)


@pytest.mark.parametrize(
    "type_name",
    ["smallint", "bigint", "real", "double precision", "numeric", "numeric(6,2)", "boolean", "date", NAIVE, ZONED],
)
@settings(max_examples=120)
@given(values=st.lists(NEAR_MISSES, min_size=1, max_size=6))
def test_result_never_depends_on_neighbours(type_name, values):
    def stored(texts):
        result = cast(pa.array(texts, pa.string()), ColumnType.named(type_name), Spelling.of(timezone="Europe/Paris"))
        plain = result.values.cast(pa.int64() if "timestamp" in type_name else pa.string()).to_pylist()
        return [result.faults.get(row, value) for row, value in enumerate(plain)]

    assert stored([*values, "?"])[:-1] == stored(values) == [stored([value])[0] for value in values]


def test_local_times_follow_the_zone_and_its_clock_changes():
    texts = ["2024-01-15 12:00", "2024-07-15 12:00", "2060-07-15 12:00", "2024-03-31 03:00", "2024-03-31 02:30"]
    *instants, skipped = convert(texts, ZONED, timezone="Europe/Paris")
    assert [instant.hour for instant in instants] == [11, 10, 10, 1]
    assert "twice or never" in skipped
    assert convert(["2024-07-15 12:00Z"], NAIVE, timezone="Europe/Paris") == [datetime(2024, 7, 15, 14)]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("%d/%m/%Y", "3/4/2024", datetime(2024, 4, 3)),
        ("%d/%m/%Y", "03/04/2024 9:30", datetime(2024, 4, 3, 9, 30)),
        ("%d/%m/%Y", "2024-04-03", datetime(2024, 4, 3)),
        ("%m/%d/%y %I:%M %p", "04/03/99 12:30 am", datetime(1999, 4, 3, 0, 30)),
        ("%m/%d/%y %I:%M %p", "04/03/24 12:30 PM", datetime(2024, 4, 3, 12, 30)),
        ("%d %B %Y", "3 April 2024", datetime(2024, 4, 3)),
        ("%d-%b-%Y %H.%M.%S.%f", "03-APR-2024 01.02.03.25", datetime(2024, 4, 3, 1, 2, 3, 250000)),
        ("%Y%m%d", "20240403", datetime(2024, 4, 3)),
    ],
)
def test_date_format(pattern, text, expected):
    assert convert([text, None], NAIVE, date_format=pattern) == [expected, None]


@pytest.mark.parametrize(
    ("pattern", "text"), [("%d/%m/%Y", "30/02/2024"), ("%d/%m/%Y", "1/2/24"), ("%Y%m%d", "2024111")]
)
def test_date_format_never_bends_a_date(pattern, text):
    assert convert([text], "date", date_format=pattern)[0].startswith(f'"{text}" is not')


@pytest.mark.parametrize("pattern", ["dd/mm/yyyy", "%d/%M/%Y", "%d/%m/%Y %H:%M %Z", "%d/%m/%Y %I:%M", "%d/%m/%Y%"])
def test_date_format_that_would_lose_something_is_refused(pattern):
    with pytest.raises(UsageError, match="date format"):
        Spelling.of(pattern)
