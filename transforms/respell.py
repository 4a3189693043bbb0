"""`cast` and `infer` for a file's column, which may have decimal commas, thousands marks or dates that are not ISO."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import Cast, Spelling, cast
from transforms.cast.columns import NULL_WORDS
from transforms.cast.parser import keep
from transforms.column_types import EMPTY, TEXT, ColumnType, Kind
from transforms.errors import quoted
from transforms.infer import Inferred, infer
from transforms.notation import (
    COMMA,
    DATES,
    NOTATIONS,
    NUMBERS,
    POINT,
    POINT_OR_THOUSANDS,
    Family,
    matches,
    probe,
)
from transforms.notes import column_note
from transforms.survey import SourceColumn, Verdict, surveys, undecided
from transforms.text_buffers import text_bytes

_FAMILY_OF = {
    **dict.fromkeys([Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL], NUMBERS),
    **dict.fromkeys([Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ], DATES),
}
_GLANCED_VALUES = 4
_LIKE_A_DATE = r"\d\d?[-/](?:\d\d?|[A-Za-z]{3})[-/]\d\d(?:[T ].*)?|" + DATES.unusual
_WITH_A_UNIT = r"-?[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]* ?[$€£¥%]"
_TYPED = rf"-?(?:0|[1-9]\d*)(?:\.\d+)?|\d{{4}}-\d\d-\d\d(?:[T ]\d\d:.*)?|{NUMBERS.unusual}|{DATES.unusual}"


@dataclass(frozen=True)
class Finding:
    """What was decided about a column."""

    note: str | None = None  # For the summary.
    notation: str | None = None


def cast_field(field: pa.Field, text: pa.Array, target: ColumnType, spelling: Spelling) -> tuple[Cast, Finding]:
    source, family = SourceColumn.of(field), _FAMILY_OF.get(target.kind)
    if source is None or family is None or family not in source.families or (family is DATES and spelling.date_formats):
        return cast(text, target, spelling), Finding()
    # The plain parsers are slow to refuse a whole column.
    if not (_is_misleading(text, family, source) or any(probe(text, family.unusual, _GLANCED_VALUES))):
        plain = cast(text, target, spelling)
        if not plain.faults or not matches(text.take(list(plain.faults)), family.unusual).true_count:
            return plain, Finding()
    verdict = _verdict(source, family)
    respelled, unfit = _respell(text, family, verdict, source)
    result = cast(respelled, target, spelling)
    faults = {
        row: quoted(text[row].as_py()) + reason.removeprefix(quoted(respelled[row].as_py()))
        for row, reason in result.faults.items()
    }
    problem = verdict.doubt or f"does not fit its column's notation ({verdict.notation.name})"
    faults |= {row: f"{quoted(text[row].as_py())} {problem}." for row in pc.indices_nonzero(unfit).to_pylist()}
    return Cast(result.values, faults), _finding(field.name, family, verdict)


def infer_field(field: pa.Field, text: pa.Array, at_least: ColumnType, spelling: Spelling) -> tuple[Inferred, Finding]:
    plain, source = infer(text, at_least, spelling), SourceColumn.of(field)
    if at_least == TEXT:
        return plain, Finding()
    as_text = Inferred(TEXT, text, True)
    for family in source.families if source else ():
        if source is None or not _may_be_of(family, text, plain.type, source, spelling):
            continue
        verdict = _verdict(source, family)
        if verdict.stranger:
            return as_text, Finding(_stranger_note(field.name, verdict.stranger))
        if verdict.doubt:
            return as_text, Finding(_text_note(field.name, f"{quoted(verdict.example or '')} {verdict.doubt}"))
        respelled, unfit = _respell(text, family, verdict, source)
        found = as_text if unfit.true_count else infer(respelled, at_least, spelling)
        if found.type != TEXT:
            return replace(found, reversible=False), _finding(field.name, family, verdict)
        return as_text, Finding(_why_text(field.name, text, EMPTY))
    return plain, Finding(_why_text(field.name, text, at_least) if plain.type == TEXT else None)


def _may_be_of(family: Family, text: pa.Array, plain: ColumnType, source: SourceColumn, spelling: Spelling) -> bool:
    if plain != TEXT:
        return _FAMILY_OF.get(plain.kind) is family and _is_misleading(text, family, source)
    either = "|".join(rival.pattern for rival in family.rivals)
    return (
        not (family is DATES and spelling.date_formats)
        and all(probe(text, either))
        and (any(probe(text, source.unclear(family))) or bool(matches(text, source.unclear(family)).true_count))
        and (any(each.shortcut(text) for each in family.rivals) or not matches(text, either).false_count)
    )


def _is_misleading(text: pa.Array, family: Family, source: SourceColumn) -> bool:
    """Whether the plain parsers would take a value that may mean something else."""
    if family is not NUMBERS or not (source.points_in_doubt or source.notation == COMMA.name):
        return False
    has_points = (text_bytes(text) == ord(".")).any()
    return bool(has_points and (source.notation == COMMA.name or matches(text, POINT_OR_THOUSANDS).true_count))


def _verdict(source: SourceColumn, family: Family) -> Verdict:
    stated_family, stated = NOTATIONS.get(source.notation or "", (None, family.common))
    if stated_family is family and stated is not family.common:
        return Verdict(stated)
    survey = surveys.get(source.survey)  # Absent if the batch was shuffled to a process that reads no file.
    return survey.verdict(source.name, family) if survey and stated_family is not family else undecided(family, None)


def _respell(text: pa.Array, family: Family, verdict: Verdict, source: SourceColumn) -> tuple[pa.Array, pa.Array]:
    """Plain text, and which values were left out of it because the verdict gives them no reading."""
    if (plain := verdict.notation.shortcut(text)) is not None:
        return plain, pa.repeat(False, len(text))
    fits = matches(text, verdict.notation.pattern)
    respelled = verdict.notation.to_plain(text)
    if not fits.false_count:
        return respelled, pc.invert(fits)
    unreadable = POINT.pattern if verdict.notation is COMMA else source.unclear(family)
    unfit = pc.and_not(matches(text, unreadable), fits)
    return keep(pc.if_else(fits, respelled, text), pc.invert(unfit)), unfit


def _finding(name: str, family: Family, verdict: Verdict) -> Finding:
    notation = verdict.notation
    if family is DATES:
        how = "dates that are not ISO" if notation is family.common else f"dates with the {notation.name}"
    else:
        how = "whole numbers with thousands marks" if notation is family.common else f"numbers with a {notation.name}"
    return Finding(None if verdict.doubt else column_note(name, f"read as {how}."), notation.name)


def _why_text(name: str, text: pa.Array, before: ColumnType) -> str | None:
    """A note for a column that its owner will have expected to get a type."""
    if before == EMPTY and all(probe(text, _LIKE_A_DATE)) and not matches(text, _LIKE_A_DATE).false_count:
        first = quoted(text.drop_null()[0].as_py())
        return _text_note(name, f"dates such as {first} could not all be read. Give --date_format")
    if before == EMPTY and all(probe(text, _WITH_A_UNIT)):
        return _text_note(name, f"values such as {quoted(text.drop_null()[0].as_py())} have a unit")
    if before == EMPTY and 2 * sum(typed := probe(text, _TYPED)) < len(typed):
        return None
    odd = text.filter(pc.invert(matches(text, _TYPED)))
    return _stranger_note(name, odd[0].as_py()) if len(odd) else None


def _stranger_note(name: str, value: str) -> str:
    word = value or '""'
    advice = f". If that means NULL, give --null='{word}'" if value.lower() in ("", *NULL_WORDS) else ""
    return _text_note(name, f"it holds {quoted(value)} among values of another type{advice}")


def mixed_kinds(name: str) -> Finding:
    return Finding(_text_note(name, "its values are of several kinds, such as numbers and strings"))


def _text_note(name: str, reason: str) -> str:
    return column_note(name, f"stays text, because {reason}.")
