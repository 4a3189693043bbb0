"""Java's date patterns, as other tools' configuration files have them."""

import re

from transforms.errors import UsageError

_DIRECTIVES = {
    "yyyy|uuuu|y": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM?": "%m",
    "dd?": "%d",
    "HH?": "%H",
    "hh?": "%I",
    "a": "%p",
    "mm": "%M",
    "ss": "%S",
    "S+": "%f",
    "Z+|X+": "%z",
}


def from_java(pattern: str) -> str:
    """The `date_format` that reads what the pattern describes. `hh` with no `a` is the hour of the day."""
    pieces = []
    for quoted, letters, _, other in re.findall(r"'((?:[^']|'')+)'|(([A-Za-z])\3*)|(''|.)", pattern):
        directive = next((each for spelled, each in _DIRECTIVES.items() if re.fullmatch(spelled, letters)), None)
        if (letters and not directive) or "%" in quoted + other:
            raise UsageError(f"The date pattern {pattern!r} has {letters or '%'}, which cannot be read.")
        pieces.append(directive or (quoted or other).replace("''", "'"))
    return "".join("%H" if piece == "%I" and "%p" not in pieces else piece for piece in pieces)
