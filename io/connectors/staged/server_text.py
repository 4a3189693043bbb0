"""Guards for times, intervals and money, which travel as text for the server to read."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from transforms.errors import quoted

_CLOCK = r"^\s*\d\d?(:?\d\d){0,2}(\.\d+)?\s*([AaPp][Mm])?\s*$"


def bent_values(text: pa.Array, name: str) -> dict[int, str]:
    """By row, why a server would round or cut the value when it reads it as the named type."""
    checks = []
    if timed := re.match(r"(?:time|interval)\b[^(]*(?:\((\d)\))?", name):
        excess = rf"[:.]\d\d?\.\d{{{timed[1] or 6}}}0*[1-9]|\.\d{{{timed[1] or 6}}}0*[1-9]\d* *[Ss]"
        checks.append((pc.match_substring_regex(text, excess), f"has more digits below a second than {name} can hold"))
    if re.fullmatch(r"time(\(\d\))? without time zone", name):
        checks.append(
            (pc.invert(pc.match_substring_regex(text, _CLOCK)), "is not a time of day without date or offset")
        )
    if name == "money":
        checks.append((pc.match_substring_regex(text, r"\.\d\d0*[1-9]"), "has more than two decimal places"))
    return {
        row: f"{quoted(text[row].as_py())} {problem}."
        for bad, problem in checks
        for row in pc.indices_nonzero(bad).to_pylist()
    }
