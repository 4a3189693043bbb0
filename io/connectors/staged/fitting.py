"""How a load meets a table that exists: which columns it fills, adds and widens, and by which key it matches rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from connectors.staged.policy import Policy
from connectors.staged.receipts import Staged, key_columns, new_columns
from connectors.staged.shapes import Column, Target
from transforms.column_types import DECIMAL, EMPTY, common_type
from transforms.errors import LoadError, quoted
from transforms.names import match_columns


@dataclass(frozen=True)
class Fit:
    """All by the keys of the staged shapes."""

    filled: dict[str, Column]  # As they are once widened.
    added: dict[str, Column]
    widened: list[str]


def fit_existing(parts: Iterable[Staged], target: Target, policy: Policy) -> Fit:
    """Writers saw the table earlier, or no table at all. What they staged must still fit it without loss."""
    existing = target.columns or {}
    filled: dict[str, Column] = {}
    added, widened = [], {}
    for part in parts:
        for (key, staged), name in zip(part.shape.types, match_columns(part.shape.keys, existing), strict=True):
            if name is None and policy.new_columns == "add":
                added.append((key, staged))
            elif name and (staged == EMPTY or common_type(staged, existing[name].type) == existing[name].type):
                filled[key] = existing[name]
            elif name and staged == DECIMAL and existing[name].may_widen(policy):
                widened[key] = replace(existing[name], type=DECIMAL, declared=DECIMAL.name)
            else:
                raise LoadError(
                    f"{target.name} was created or changed during the load, at {quoted(key)}. Run it again."
                )
    return Fit(filled | widened, new_columns(added, target), list(widened))


def fit_new(parts: Sequence[Staged], target: Target) -> dict[str, Column]:
    if not all(part.shape.for_new_table for part in parts):
        raise LoadError(f"{target.name} was dropped during the load. Run it again.")
    columns = new_columns((each for part in parts for each in part.shape.types), target)
    if not columns:
        raise LoadError(f"{target.name} does not exist, and the input has no columns to create it from.")
    return columns


def new_key(parts: Iterable[Staged], columns: Mapping[str, Column], policy: Policy) -> list[str]:
    """The key of a table that is created. Every part must have it."""
    key = key_columns(policy.key, columns)
    for part in parts:
        if absent := set(key) - {columns[each].name for each in part.shape.keys}:
            raise LoadError(f"{part.receipts[0].source or 'The input'} lacks the key column {quoted(min(absent))}.")
    return key


def matching_key(
    table: str, columns: Mapping[str, Column], policy: Policy, primary: Sequence[str], unique: Iterable[Collection[str]]
) -> tuple[str, ...]:
    """The user's key or else the primary one. `unique` gives the columns of each unique index."""
    if not policy.key:
        if not primary:
            raise LoadError(f"{table} has no primary key. Name the columns to match rows by with --key.")
        return tuple(primary)
    key = []
    for name, match in zip(policy.key, match_columns(policy.key, columns), strict=True):
        if match is None:
            raise LoadError(f"--key names {quoted(name)}, but the columns of {table} are: {', '.join(columns)}.")
        key.append(match)
    if not any(set(each) <= set(key) for each in unique):
        raise LoadError(
            f"No unique index of {table} makes ({', '.join(key)}) a key. Create one, or name another --key."
        )
    return tuple(key)
