"""How text is parsed: a whole column at once where possible, and only the odd values one by one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PADDING = " \t"
_PROBED_VALUES = 16
_FEWEST_WORTH_A_PROBE = 2000


class BadValueError(Exception):
    """The message completes a sentence that starts with the value."""


@dataclass(frozen=True)
class Cast:
    values: pa.Array  # NULL where there is a fault.
    faults: dict[int, str] = field(default_factory=dict)  # By row.


@dataclass(frozen=True)
class Form:
    """A spelling that Arrow converts in bulk.

    `convert` must take every value that matches `pattern`, and leaves NULL where one needs a closer look. A parser's
    first form is tried on the whole column: given other values, it converts them rightly or raises `ArrowInvalid`.
    """

    pattern: str
    convert: Callable[[pa.Array], pa.Array]

    def convert_all(self, text: pa.Array) -> pa.Array | None:
        try:
            if len(text) > _FEWEST_WORTH_A_PROBE:
                # Arrow builds a message for every value that it refuses, so a wrong form is slow to fail.
                self.convert(text[:_PROBED_VALUES])
            return self.convert(text)
        except pa.ArrowInvalid:
            return None

    def convert_matching(self, text: pa.Array) -> pa.Array:
        return self.convert(keep(text, pc.match_substring_regex(text, f"^(?:{self.pattern})$")))


@dataclass(frozen=True)
class Parser:
    """`parse_one` defines what is valid. The forms are faster routes to the same values."""

    forms: Sequence[Form]
    parse_one: Callable[[str], object]

    def parse(self, text: pa.Array) -> Cast:
        values = self.forms[0].convert_all(text)
        if values is not None and values.null_count == text.null_count:
            return Cast(values)
        if values is None:
            return self._parse_by_forms(text)
        odd = pc.and_(text.is_valid(), values.is_null())
        rest, rows = self._parse_by_forms(text.filter(odd)), pc.indices_nonzero(odd).to_numpy()
        return Cast(replace_where(values, odd, rest.values), {int(rows[row]): why for row, why in rest.faults.items()})

    def _parse_by_forms(self, text: pa.Array) -> Cast:
        text, values = pc.ascii_trim(text, PADDING), None
        text = keep(text, pc.not_equal(text, ""))
        for form in self.forms:
            rest = text if values is None else keep(text, values.is_null())
            if values is None or rest.null_count < len(rest):
                converted = form.convert_matching(rest)
                values = converted if values is None else pc.coalesce(values, converted)
        return self._parse_rest(text, values)

    def _parse_rest(self, text: pa.Array, values: pa.Array) -> Cast:
        odd = pc.and_(text.is_valid(), values.is_null())
        encoded = text.filter(odd).dictionary_encode()
        parsed: list[object] = []
        reasons: dict[int, str] = {}
        for code, value in enumerate(encoded.dictionary.to_pylist()):
            try:
                parsed.append(self.parse_one(value))
            except BadValueError as error:
                parsed.append(None)
                reasons[code] = str(error)
        rows = zip(pc.indices_nonzero(odd).to_pylist(), encoded.indices.to_pylist(), strict=True) if reasons else ()
        return Cast(
            replace_where(values, odd, pa.array(parsed, values.type).take(encoded.indices)),
            {row: reasons[code] for row, code in rows if code in reasons},
        )


def replace_where(values: pa.Array, wanted: pa.Array, others: pa.Array) -> pa.Array:
    """`others` has a value for each wanted row."""
    return pc.replace_with_mask(values, wanted, others) if len(others) else values


def keep(values: pa.Array, wanted: pa.Array) -> pa.Array:
    """The wanted values in their places, with NULL in the others."""
    # `if_else` on the values themselves would leave the bytes of unwanted text behind.
    return values.take(pc.if_else(wanted, np.arange(len(values)), pa.scalar(None, pa.int64())))
