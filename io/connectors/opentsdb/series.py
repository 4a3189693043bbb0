"""Series: checking a metric's name and tags, and numbering them. Each distinct one is looked at once."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from connectors.opentsdb.server import Rules
from transforms.errors import quoted

MOST_SERIES = 1 << 22  # Their numbers share 64 bits with a time.
_LONGEST_BYTES = 4000  # So that any one point fits a stock server's request.
_USUAL = re.compile(r"[A-Za-z0-9_./-]+")


class BadSeriesError(Exception):
    def __init__(self, reason: str, column: str | None) -> None:
        self.reason, self.column = reason, column


@dataclass(frozen=True)
class Tag:
    key: str
    value: str
    column: str | None


class Catalog:
    """The series of one bundle, by number."""

    def __init__(self, rules: Rules, integers: Sequence[str]) -> None:
        self._rules = rules
        self._numbers: dict[tuple[str, str], int] = {}
        self._is_integer = lru_cache(1 << 16)(lambda metric: any(fnmatchcase(metric, each) for each in integers))
        self.openings: list[str] = []  # The JSON of a point, up to its time.

    def is_integer(self, metric: str) -> bool:
        return self._is_integer(metric)

    def number(self, metric: str, tags: str, column: str | None) -> int:
        if (number := self._numbers.get((metric, tags))) is None:
            self.check("metric name", metric, column)
            opening = f'{{"metric":{json.dumps(metric, ensure_ascii=False)},"tags":{tags},"timestamp":'
            if len(opening.encode()) > _LONGEST_BYTES:
                raise BadSeriesError(f"The metric's name and tags take over {_LONGEST_BYTES:,} bytes.", None)
            number = self._numbers[metric, tags] = len(self.openings)
            self.openings.append(opening)
        return number

    def name(self, number: int) -> str:
        point = json.loads(self.openings[number] + "0}")
        return f"{point['metric']}{{{','.join(map('='.join, point['tags'].items()))}}}"

    def tags_json(self, tags: Sequence[Tag], fixed: Mapping[str, str]) -> str:
        chosen: dict[str, str] = {}
        for tag in tags:
            self.check("tag key", tag.key, tag.column)
            self.check("tag value", tag.value, tag.column)
            if chosen.setdefault(tag.key, tag.value) != tag.value:
                raise BadSeriesError(f"The tag {quoted(tag.key)} has two values.", tag.column)
        chosen = {**fixed, **chosen}
        if not 1 <= len(chosen) <= self._rules.most_tags:
            reason = f"The point has {len(chosen)} tags, but the server takes 1 to {self._rules.most_tags}."
            raise BadSeriesError(reason, None)
        return json.dumps(dict(sorted(chosen.items())), ensure_ascii=False, separators=(",", ":"))

    def check(self, what: str, name: str, column: str | None) -> None:
        if _USUAL.fullmatch(name):
            return
        if not name:
            raise BadSeriesError(f"The {what} is missing.", column)
        allowed = "0123456789-_./" + self._rules.special_characters
        for char in name:
            # The server looks at UTF-16 units, so it knows no letter beyond the first plane.
            if char not in allowed and not (char.isalpha() and char <= "\uffff"):
                shown = f"{quoted(char)} (U+{ord(char):04X})"
                reason = f"The {what} {quoted(name)} holds {shown}. OpenTSDB takes letters, digits and {allowed[10:]}"
                raise BadSeriesError(f"{reason} only.", column)


def read_pairs(text: str, column: str) -> list[Tag]:
    """A JSON object, or `key=value` pairs with spaces, commas or semicolons between them."""
    try:
        if text.lstrip().startswith("{"):
            pairs = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=list)
        else:
            pairs = [pair.split("=", 1) for pair in re.findall(r"[^\s,;]+", text)]
        if any(isinstance(value, list | float) for _, value in pairs):
            raise ValueError
    except (ValueError, RecursionError):
        reason = f'{quoted(text)} is not a set of tags, such as host=a rack=2 or {{"host": "a"}}.'
        raise BadSeriesError(reason, column) from None
    return [
        Tag(key, json.dumps(value) if isinstance(value, bool) else value, column)
        for key, value in pairs
        if value not in (None, "")
    ]
