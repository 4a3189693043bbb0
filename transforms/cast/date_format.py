"""Respelling dates as ISO by a strptime pattern. Arrow's own strptime would turn 30 February into 1 March."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from transforms.errors import UsageError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_OFFSET = r"Z|[+-]\d\d(?::?\d\d)?"
_DIRECTIVES = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d?",
    "b": "|".join(month[:3] for month in _MONTHS),
    "B": "|".join(_MONTHS),
    "d": r"\d\d?",
    "H": r"\d\d?",
    "I": r"0?[1-9]|1[0-2]",
    "p": "AM|PM",
    "M": r"\d\d",
    "S": r"\d\d",
    "f": r"\d+",
    "z": _OFFSET,
}
_OPTIONAL_TIME = rf"(?P<time>(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:{_OFFSET})?)?)"
_FIRST_YEAR_OF_1900S = 69  # As POSIX reads %y.


@dataclass(frozen=True)
class DateFormat:
    regex: str

    @classmethod
    def parse(cls, pattern: str) -> Self:
        """Compile a pattern such as `%d/%m/%Y`. One without a time also matches dates that an ISO time follows."""
        used = re.findall("%(.?)", pattern)
        if problem := _problem(used):
            raise UsageError(f"The date format {pattern!r} {problem}. An example: %d/%m/%Y %H:%M:%S")
        regex = ""
        for piece in re.split("(%.)", pattern):
            if not piece.startswith("%"):
                regex += re.escape(piece)
                continue
            # Without separators, 2024111 could be January or November.
            packed = piece[1] in "mdH" and re.search(f"%[YymdHMS]{piece}|{piece}%[YymdHMS]", pattern)
            regex += f"(?P<{piece[1]}>" + (r"\d\d" if packed else _DIRECTIVES[piece[1]]) + ")"
        return cls(f"(?i)^{regex}{'' if 'H' in used or 'I' in used else _OPTIONAL_TIME}$")

    def to_iso(self, text: pa.Array) -> pa.Array:
        """NULL where a value does not match. Whether the date exists is for the ISO parser to say."""
        matches = pc.extract_regex(text, self.regex)
        parts = dict(zip(matches.type.names, matches.flatten(), strict=True))
        pieces = [_year(parts), "-", _month(parts), "-", _two_digits(parts["d"])]
        if "time" in parts:
            short_hour = pc.equal(pc.find_substring(parts["time"], ":"), 2)
            time = pc.if_else(short_hour, pc.binary_replace_slice(parts["time"], 1, 1, "0"), parts["time"])
            return pc.binary_join_element_wise(*pieces, time, "")
        pieces += [" ", _hour(parts), ":", parts.get("M", "00"), ":", parts.get("S", "00")]
        if "f" in parts:
            pieces += [".", parts["f"]]
        return pc.binary_join_element_wise(*pieces, parts.get("z", ""), "")


def to_iso(text: pa.Array, formats: Sequence[DateFormat]) -> pa.Array:
    """Respell each value by the first format that it matches. Others stay as they are."""
    encoded = text.dictionary_encode()  # Dates repeat, and taking one apart is slow.
    distinct, iso = encoded.dictionary, pa.nulls(len(encoded.dictionary), pa.string())
    for date_format in formats:
        if iso.null_count and pc.match_substring_regex(distinct, date_format.regex).true_count:
            iso = pc.coalesce(iso, date_format.to_iso(distinct))
    return pc.coalesce(iso, distinct).take(encoded.indices)


def _problem(used: list[str]) -> str | None:
    if unknown := [letter for letter in used if letter not in _DIRECTIVES]:
        return f"has %{unknown[0]}, which is not one of {' '.join('%' + letter for letter in _DIRECTIVES)}"
    if len(set(used)) < len(used) or any(len(set(used) & set(one_of)) != 1 for one_of in ("Yy", "mbB", "d")):
        return "needs one year, one month and one day"
    if ("I" in used) != ("p" in used) or {"H", "I"} <= set(used):
        return "needs either %H, or %I with %p"
    if set(used) & set("MSfz") and not set(used) & set("HI"):
        return "has part of a time but no hour (the month is %m, the minute %M)"
    return None


def _year(parts: dict[str, pa.Array]) -> pa.Array:
    if "Y" in parts:
        return parts["Y"]
    century = pc.if_else(pc.less(parts["y"].cast(pa.int8()), _FIRST_YEAR_OF_1900S), "20", "19")
    return pc.binary_join_element_wise(century, parts["y"], "")


def _month(parts: dict[str, pa.Array]) -> pa.Array:
    if "m" in parts:
        return _two_digits(parts["m"])
    name = pc.ascii_lower(pc.utf8_slice_codeunits(parts["b"] if "b" in parts else parts["B"], 0, 3))
    return _two_digits(pc.add(pc.index_in(name, pa.array([month[:3] for month in _MONTHS])), 1))


def _hour(parts: dict[str, pa.Array]) -> pa.Array:
    if "H" in parts:
        return _two_digits(parts["H"])
    hour = parts["I"].cast(pa.int8())
    afternoon = pc.if_else(pc.equal(pc.ascii_upper(parts["p"]), "PM"), 12, 0)
    return _two_digits(pc.add(pc.if_else(pc.equal(hour, 12), 0, hour), afternoon))


def _two_digits(values: pa.Array) -> pa.Array:
    return pc.ascii_lpad(values.cast(pa.string()), 2, "0")
