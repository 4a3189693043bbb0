"""Deciding which column each of a batch's names goes to."""

import difflib
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from connectors.staged.policy import Policy
from connectors.staged.shapes import Column, Target
from transforms.batch import path_of
from transforms.errors import LoadError, quoted
from transforms.names import by_rank, column_names, fold, match_columns
from transforms.paths import dotted, parse_path


def source_names(fields: Iterable[pa.Field], target: Target) -> list[str]:
    """For records without a header: names that tell a nested key from a plain one that flattens alike."""
    paths = map(path_of, fields)
    return [path[0] if path[1:] == () and path[0] in (target.columns or ()) else dotted(path) for path in paths]


def match_sources(names: Sequence[str], columns: Mapping[str, Column]) -> list[str | None]:
    """The same in whatever order the keys come. A column that got a suffix remembers which key it was made for."""
    matches = {column.source: name for name, column in columns.items() if column.source is not None}
    others = by_rank(name for name in names if name not in matches)
    free = [name for name, column in columns.items() if column.source is None or name in others]
    found = dict(zip(others, match_columns(others, free), strict=True))
    return [matches.get(name) or found[name] for name in names]


def keys_for(
    names: Sequence[str], source: str | None, target: Target, policy: Policy
) -> tuple[list[str | None], set[str]]:
    """The key of each name, or None to leave it out, and notes for the summary."""
    if target.columns is None:
        # A file's header is all there is to know of its names. Rows may bring a colliding key later.
        return list(column_names(names) if source or len(set(names)) < len(names) else names), set()
    columns, place = target.columns, source or "The input"
    matches = match_columns(names, columns) if source else match_sources(names, columns)
    if not source and not target.knows_sources:
        _check_collisions(names, matches, target)
    keys: list[str | None] = []
    unknown, notes = [], set()
    if source and not any(matches) and list(names) == column_names([""] * len(names)):
        matches = list(_by_position(len(names), source, columns))
        notes.add(f"The input has no header, so its fields went in order to: {', '.join(map(str, matches))}.")
    for name, folded, match in zip(names, column_names(names), matches, strict=True):
        if match is not None and columns[match].computed:
            notes.add(f"The table computes {quoted(match)} itself, so the input's values for it were left out.")
            match = None
        elif match is None and policy.new_columns == "ignore":
            notes.add(f"The table has no column for {quoted(name)}, so it was left out.")
        elif match is None and policy.new_columns == "add" and folded not in columns:
            match = folded
        elif match is None or match in keys:
            unknown.append(name)
        keys.append(match)
    if unknown:
        close = difflib.get_close_matches(fold(unknown[0]), set(columns) - set(matches), n=1)
        raise LoadError(
            f"{place} has columns that {target.name} lacks: {', '.join(map(quoted, unknown))}. "
            + (f"Did you mean {quoted(close[0])}? " if close else "")
            + ("If it has no header, give --header=false. " if source and not any(matches) else "")
            + f"Rename them, or give --new_columns=add or ignore. The table has: {', '.join(columns)}."
        )
    if absent := [name for name in target.key if name not in keys]:
        raise LoadError(f"{place} lacks {quoted(absent[0])}, which rows are matched by. Add it, or name another --key.")
    if source:
        if not any(keys):
            raise LoadError(f"{place} has none of the columns of {target.name}: {', '.join(columns)}.")
        notes |= _missing_column_notes(keys, source, columns, policy)
    return keys, notes


def _check_collisions(names: Sequence[str], matches: Sequence[str | None], target: Target) -> None:
    """A nested key may be the one that got the suffix when the table was made."""
    for name, match in zip(names, matches, strict=True):
        if len(parse_path(name)) > 1 and f"{match}_2" in set(target.columns or ()) - set(matches):
            raise LoadError(
                f"The key {quoted(name)} could belong to {match} or to {match}_2 of {target.name}. "
                f"Say which, as in --rename={name}:{match}_2."
            )


def _by_position(count: int, source: str, columns: Mapping[str, Column]) -> list[str]:
    fillable = [name for name, column in columns.items() if not column.computed]
    if count != len(fillable):
        raise LoadError(
            f"{source} has no header and {count} columns, but the table takes {len(fillable)}: "
            f"{', '.join(fillable)}. Name the file's columns with --columns."
        )
    return fillable


def _missing_column_notes(
    keys: Sequence[str | None], source: str, columns: Mapping[str, Column], policy: Policy
) -> set[str]:
    missing = ", ".join(quoted(name) for name, column in columns.items() if name not in keys and not column.has_default)
    if missing and policy.missing_columns == "fail":
        raise LoadError(
            f"{source} lacks {missing}. Add what is missing, or give --missing_columns=allow to leave it NULL."
        )
    return {f"The input lacks {missing}, so new rows have NULL there."} if missing else set()
