"""The counts by which each step accounts for its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from transforms.batch import FileVersion
from transforms.errors import LoadError, quoted
from transforms.notes import merge_notes


@dataclass
class Tally:
    """One step's rows in one bundle. Tallies travel as data, so those of failed attempts never arrive."""

    step: str
    received: int = 0
    passed: int = 0
    rejected: int = 0
    skipped: int = 0
    made: int = 0  # By a step that multiplies rows.
    is_source: bool = False
    is_sink: bool = False
    notes: set[str] = field(default_factory=set)  # What the step detected or assumed, for the summary.
    files: set[FileVersion] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)  # Names that the user gave the step, and those that its rows had.
    found: set[str] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)  # Why parts of a source gave no rows, while the others did.


@dataclass(frozen=True)
class Totals:
    read: int
    rejected: int
    skipped: int
    notes: list[str]
    files: set[FileVersion]
    failures: list[str]


def add_up(tallies: Iterable[Tally]) -> Totals:
    """Check that every step balances. Rows that a user's own step drops or adds between them are not our loss."""
    tallies = list(tallies)
    for tally in tallies:
        if tally.received + tally.made != tally.passed + tally.rejected + tally.skipped:
            raise LoadError(f"Rows went missing inside Beamload, so nothing was loaded. Please report this: {tally}")
    rejected, skipped = sum(tally.rejected for tally in tallies), sum(tally.skipped for tally in tallies)
    ends = [tally for tally in tallies if tally.is_sink] or [tally for tally in tallies if tally.is_source]
    notes = merge_notes(note for tally in tallies for note in tally.notes)
    if made := sum(tally.made for tally in tallies):
        notes.append(f"Arrays made {made:,} more rows than there were records. They count as read.")
    if any(tally.is_sink for tally in tallies):
        _check_names(tallies)
    files = {file for tally in tallies for file in tally.files}
    failures = [failure for tally in tallies for failure in tally.failures]
    return Totals(sum(tally.passed for tally in ends) + rejected + skipped, rejected, skipped, notes, files, failures)


def _check_names(tallies: list[Tally]) -> None:
    found = {(tally.step, name) for tally in tallies for name in tally.found}
    if missing := {(tally.step, name) for tally in tallies if tally.passed for name in tally.wanted} - found:
        step, name = min(missing)
        raise LoadError(f"{step} was given the field {quoted(name)}, but no record has it. Check the name.")
