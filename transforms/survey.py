"""Deciding a column's notation once, from all of its values in all files.

Plain numbers and ISO dates need no decision, so an ordinary input is read once. The first worker that meets another
spelling reads the whole input for witnesses, and the others in its process wait for the verdict.
"""

import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from transforms.batch import is_undecided, stated_type
from transforms.column_types import TEXT
from transforms.errors import quoted
from transforms.notation import DATES, NUMBERS, POINT_OR_THOUSANDS, Family, Notation, matches, probe

_KEY = b"beamload.source"
_MOST_SURVEYS = 64


@dataclass(frozen=True)
class SourceColumn:
    """What a source knows of a column of text. It travels in the batch's field, so it survives a new name."""

    survey: str
    name: str
    points_in_doubt: bool = False  # Whether its file is of a kind in which 1.234 may mean 1234.
    notation: str | None = None  # If it is known without a survey.
    dates_only: bool = False  # Whether its format has its own way to write numbers.

    @staticmethod
    def of(field: pa.Field) -> "SourceColumn | None":
        stated = (field.metadata or {}).get(_KEY)
        return _source_column(stated) if stated else None

    @property
    def families(self) -> tuple[Family, ...]:
        return (DATES,) if self.dates_only else (NUMBERS, DATES)

    def unclear(self, family: Family) -> str:
        """The pattern of the values that need a verdict."""
        return family.unusual + (f"|{POINT_OR_THOUSANDS}" if family is NUMBERS and self.points_in_doubt else "")

    def mark(self, field: pa.Field) -> pa.Field:
        return field.with_metadata({**(field.metadata or {}), _KEY: _stated(self)})


@lru_cache(maxsize=4096)
def _stated(column: SourceColumn) -> str:
    return json.dumps(vars(column))


@lru_cache(maxsize=4096)
def _source_column(stated: bytes) -> SourceColumn:
    return SourceColumn(**json.loads(stated))


@dataclass(frozen=True)
class Verdict:
    notation: Notation
    doubt: str | None = None  # Why neither rival was chosen. It completes a sentence that starts with a value.
    example: str | None = None  # Of that doubt.
    stranger: str | None = None  # A value that fits neither rival.


@dataclass
class _Witnesses:
    family: Family
    only: dict[Notation, str] = field(default_factory=dict)
    both: str | None = None
    stranger: str | None = None

    def hear(self, text: pa.Array, source: SourceColumn) -> None:
        family = self.family
        if len(self.only) == 1 and next(iter(self.only)).shortcut(text) is not None:
            return  # All fit the notation that has a witness already.
        text = text.filter(pc.invert(matches(text, family.common.pattern + "|")))
        first, second = (matches(text, rival.pattern) for rival in family.rivals)
        self.stranger = self.stranger or _first(text, pc.invert(pc.or_(first, second)))
        if family is NUMBERS and not source.points_in_doubt:
            second = pc.and_not(second, matches(text, POINT_OR_THOUSANDS))
        telling = pc.and_not(pc.xor(first, second), matches(text, family.weak))
        for rival, fits in zip(family.rivals, (first, second), strict=True):
            if rival not in self.only and (found := _first(text, pc.and_(fits, telling))):
                self.only[rival] = found
        self.both = self.both or _first(text, pc.and_not(pc.or_(first, second), telling))

    def verdict(self) -> Verdict:
        common, option = self.family.common, self.family.option
        if len(self.only) == 2:
            first, second = (f"{quoted(self.only[rival])} ({rival.name})" for rival in self.family.rivals)
            doubt = f"is in a column that has both {first} and {second}. Give {option}"
            return Verdict(common, doubt, self.both or self.only[self.family.rivals[1]], self.stranger)
        if self.only or self.both is None:
            return Verdict(next(iter(self.only), common), stranger=self.stranger)
        return undecided(self.family, self.both, stranger=self.stranger)


def undecided(family: Family, example: str | None, stranger: str | None = None) -> Verdict:
    doubt = f"is ambiguous, and no value in its column tells how to read it. Give {family.option}"
    return Verdict(family.common, doubt, example, stranger)


class Survey:
    def __init__(self, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self._batches = batches
        self._lock = threading.Lock()
        self._verdicts: dict[tuple[str, Family], Verdict] = {}

    def verdict(self, name: str, family: Family) -> Verdict:
        with self._lock:
            if (name, family) not in self._verdicts:
                self._read({(name, family): _Witnesses(family)})
            return self._verdicts[name, family]

    def _read(self, wanted: dict[tuple[str, Family], _Witnesses]) -> None:
        for number, batch in enumerate(self._batches()):
            for each, text in zip(batch.schema, batch.columns, strict=True):
                if (source := SourceColumn.of(each)) is None:
                    continue
                for family in source.families:
                    # One read also serves the other columns that are bound to ask.
                    if number == 0 and not source.notation and any(probe(text, source.unclear(family))):
                        wanted.setdefault((source.name, family), _Witnesses(family))
                    if witnesses := wanted.get((source.name, family)):
                        witnesses.hear(text, source)
        self._verdicts = {key: witnesses.verdict() for key, witnesses in wanted.items()} | self._verdicts


def with_sources(batch: pa.RecordBatch, source_of: Callable[[str], SourceColumn]) -> pa.RecordBatch:
    fields = [source_of(each.name).mark(each) if _is_text(each) else each for each in batch.schema]
    return pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields, batch.schema.metadata))


def offer_survey(name: str, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
    """Called by a source before it yields columns that name this survey. `batches` reads its whole input again."""
    with _surveys_lock:
        surveys[name] = surveys.pop(name) if name in surveys else Survey(batches)
        if len(surveys) > _MOST_SURVEYS:
            del surveys[next(iter(surveys))]


def _is_text(field: pa.Field) -> bool:
    return is_undecided(field) or stated_type(field) == TEXT


def _first(text: pa.Array, wanted: pa.Array) -> str | None:
    return str(text[pc.index(wanted, True).as_py()].as_py()) if wanted.true_count else None


surveys: dict[str, Survey] = {}  # Of the sources in this process.
_surveys_lock = threading.Lock()
