"""Notes about one column, which every worker makes for itself."""

import re
from collections.abc import Iterable

from transforms.errors import quoted

_ABOUT_A_COLUMN = re.compile(r'Column ("(?:[^"\\]|\\.)*"): (.*)')


def column_note(name: str, finding: str) -> str:
    return f"Column {quoted(name)}: {finding}"


def merge_notes(notes: Iterable[str]) -> list[str]:
    """A column keeps one finding, the last by the alphabet, and columns with the same finding share a line."""
    general, findings = [], {}
    for note in sorted(set(notes)):
        if about := _ABOUT_A_COLUMN.fullmatch(note):
            findings[about[1]] = about[2]
        else:
            general.append(note)
    names: dict[str, list[str]] = {}
    for name, finding in findings.items():
        names.setdefault(finding, []).append(name)
    return general + [f"Column{'s' * (len(each) > 1)} {', '.join(each)}: {finding}" for finding, each in names.items()]
