"""Guards for the types that only the server can read, where it would round, cut or guess without a word."""

import json
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from connectors.postgres.geometry import check_geometry
from connectors.staged.server_text import bent_values
from transforms.arrow_values import to_json
from transforms.cast import Cast, Spelling, cast
from transforms.cast.parser import keep
from transforms.column_types import ColumnType, Kind

_BOUNDS_OF_RANGES = {"date": "date", "ts": "timestamp without time zone", "tstz": "timestamp with time zone"}


def check_other(text: pa.Array, column_type: ColumnType, spelling: Spelling) -> Cast:
    name = column_type.name
    if geometry := check_geometry(text, column_type):
        return geometry
    if not name.endswith("[]"):
        # No such type has the empty string as a value, and a file that quotes every field means NULL by it.
        is_blank = pc.equal(text, "")
        if is_blank.true_count and re.fullmatch(r"uuid|jsonb?|inet|cidr|money|(time|interval)\b.*|\w+range", name):
            text = keep(text, pc.invert(is_blank))
        ranged = re.fullmatch(r"(date|ts|tstz)(?:multi)?range", name)
        faults = _element_faults(text, _BOUNDS_OF_RANGES[ranged[1]], spelling) if ranged else bent_values(text, name)
    else:
        element = name.removesuffix("[]")
        if pc.starts_with(text, "[").true_count:
            text = pa.array([value and _from_json(value, element) for value in text.to_pylist()], pa.string())
        faults = _element_faults(text, element, spelling)
    return Cast(text, faults)


def _element_faults(text: pa.Array, element: str, spelling: Spelling) -> dict[int, str]:
    """Check each number or time inside arrays or ranges. Those hold no commas, so no real parse is needed."""
    element_type = ColumnType.named(element)
    if element_type.kind is Kind.TEXT or (
        element_type.kind is Kind.OTHER and not re.match(r"(time|interval|money)\b", element)
    ):
        return {}
    lists = pc.split_pattern(pc.replace_substring_regex(text, r'^(\[[-\d:]+\])+=|[][(){}"]', ""), ",")
    elements = pc.ascii_trim_whitespace(lists.flatten())
    elements = keep(elements, pc.invert(pc.is_in(pc.ascii_lower(elements), pa.array(["", "null", "empty"]))))
    # The server gets the text as it stands, so our date formats and time zone cannot apply.
    as_the_server_reads = replace(spelling, date_formats=(), zone=None)
    faults = (
        bent_values(elements, element)
        if element_type.kind is Kind.OTHER
        else cast(elements, element_type, as_the_server_reads).faults
    )
    rows = pc.list_parent_indices(lists).take(pa.array(faults.keys(), pa.int64())).to_pylist()
    return {
        row: reason.partition(". ")[0].removesuffix(".") + "."
        for row, reason in zip(rows, faults.values(), strict=True)
    }


def _from_json(value: str, element: str) -> str:
    """Python's and Arrow's lists arrive as JSON, as do those in many files. Other text is left for the server."""
    try:
        items = json.loads(value, parse_float=Decimal, parse_int=Decimal)
    except (ValueError, RecursionError):
        return value
    return _array_literal(items, element.startswith("json")) if isinstance(items, list) else value


def _array_literal(items: list[Any], of_json: bool) -> str:
    def spell(item: Any) -> str:
        if item is None:
            return "NULL"
        if isinstance(item, list) and not of_json:
            return _array_literal(item, of_json)
        text = item if isinstance(item, str) and not of_json else to_json(item)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join(map(spell, items)) + "}"
