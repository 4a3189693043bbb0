"""Rejected rows: what one holds, how many are allowed, and how they leave each step."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike, fspath
from typing import Any, NotRequired, Self, TypedDict

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.combiners import ToList

from transforms.arrow_values import standardize
from transforms.batch import Mark, lines_of, origin_of, path_of, series_of, without_lines
from transforms.errors import LoadError, UsageError, quoted
from transforms.notation import NUMBERS
from transforms.survey import SourceColumn
from transforms.tally import Tally, add_up

REJECTS = "rejects"
TALLIES = "tallies"


class Fault(TypedDict):
    column: str | None
    reason: str


class CsvLayout(TypedDict):
    columns: list[str]
    unnamed: int  # How many of the last ones have no name in the file.
    separator: str
    points_in_doubt: bool


class Reject(Fault):
    source: str | None
    line: int | None  # Where the record starts. Unknown once a user's own step has turned batches into rows.
    record: dict[str, Any] | str  # The raw text, if it could not be split into columns.
    also: NotRequired[list[Fault]]  # The row's other bad values.
    # What it takes to load the record again, away from its source:
    notations: NotRequired[dict[str, str]]  # By column, how values that are not plain are written.
    paths: NotRequired[dict[str, Sequence[str]]]  # For a record from JSON, where its flattened keys were.
    csv: NotRequired[CsvLayout]  # For raw CSV text.


def describe(reject: Reject) -> str:
    place = [reject["source"], reject["line"] is not None and f"line {reject['line']}"]
    place.append(reject["column"] and f"column {quoted(reject['column'])}")
    return ", ".join(str(part) for part in place if part) + ": " + reject["reason"]


def rejects_of(
    batch: pa.RecordBatch, faults: Mapping[int, Sequence[Fault]], notations: Mapping[str, str] | None = None
) -> Iterator[Reject]:
    """One reject for each row of the batch that has faults."""
    rows = sorted(faults)
    bad = batch.take(rows)
    data = without_lines(bad)
    plain = [standardize(values, name)[0] for name, values in zip(data.schema.names, data.columns, strict=True)]
    origin = origin_of(batch)
    source, records = (
        origin.source if origin else None,
        pa.RecordBatch.from_arrays(plain, data.schema.names).to_pylist(),
    )
    for series in series_of(bad):  # NULL would overwrite what a record that lacks the key leaves alone.
        for place in () if series.marks is None else np.flatnonzero(series.marks == Mark.ABSENT):
            del records[place][series.field.name]
    paths: dict[str, Sequence[str]] = {
        each.name: path_of(each) for each in data.schema if path_of(each) != (each.name,)
    }
    in_doubt = [each.name for each in data.schema if (column := SourceColumn.of(each)) and column.points_in_doubt]
    for row, line, record in zip(rows, lines_of(bad).to_pylist(), records, strict=True):
        reject = reject_of(record, faults[row], source, line)
        doubts = {name: NUMBERS.common.name for name in in_doubt if "." in str(record.get(name))}
        if doubts or notations:
            reject["notations"] = {**doubts, **(notations or {})}
        if origin and not origin.has_header:
            reject["paths"] = paths
        yield reject


def reject_of(
    record: dict[str, Any] | str, faults: Sequence[Fault], source: str | None = None, line: int | None = None
) -> Reject:
    first, *others = faults
    reject = Reject(source=source, line=line, column=first["column"], reason=first["reason"], record=record)
    if others:
        reject["also"] = others
    return reject


def route(reject: Reject, *, collected: bool) -> TaggedOutput[str, Reject]:
    """Send a reject to its step's tagged output, or fail the job if nothing collects that."""
    if not collected:
        raise LoadError(f"{describe(reject)} To set bad rows aside, pass rejects=Rejects(limit=...).")
    return TaggedOutput(REJECTS, reject)


@dataclass(frozen=True)
class Limit:
    text: str

    @classmethod
    def parse(cls, limit: int | str) -> Self:
        text = str(limit).strip()
        if (
            not re.fullmatch(r"[0-9]+|(100|[0-9]{0,2}\.?[0-9]+)%", text)
            or Fraction(text[:-1] if "%" in text else 0) > 100
        ):
            raise UsageError(f"The reject limit is a number of rows or a share, such as 100 or 0.5%, not {limit!r}.")
        return cls(text)

    def allows(self, rejected: int, read: int) -> bool:
        return rejected <= (read * Fraction(self.text[:-1]) / 100 if self.text.endswith("%") else int(self.text))

    def check(self, rejected: int, read: int) -> None:
        if not self.allows(rejected, read):
            raise LoadError(
                f"{rejected:,} of {read:,} rows {'was' if rejected == 1 else 'were'} rejected, and the limit is "
                f"{self.text}. Fix them, or allow them with --max_rejects or Rejects(limit=...)."
            )


@dataclass(frozen=True)
class StepOutputs:
    rejects: PCollection[Reject]
    tallies: PCollection[Tally]


class Rejects:
    """Collects the rejected rows of every step that it is given to, and fails the job when they pass a limit.

    Give one object to each step and to one sink, which saves the rows and publishes only within the limit::

        rejects = Rejects(limit="1%")
        p | CsvRead("in.csv", batched=True, rejects=rejects) | PostgresWrite(url, "orders", rejects=rejects)

    With no sink, take the rows from `output()`. A pipeline that does neither refuses to run.

    Args:
        limit: A number of rows, or a share of the rows read such as "0.5%".
        path: Where the sink saves the rows, as JSON Lines. By default it picks a place and names it in its summary.
    """

    def __init__(self, limit: int | str = 0, path: str | PathLike[str] | None = None) -> None:
        self.limit = Limit.parse(limit)
        self.path = None if path is None else fspath(path)
        self._steps: list[StepOutputs] = []
        self._closed = False
        self._output: PCollection[Reject] | None = None

    def add(self, step: StepOutputs) -> None:
        """Called by a step as it joins the pipeline."""
        if self._closed:
            raise UsageError("This Rejects has already gone to a sink or to output(). Give later steps their own.")
        step.rejects.pipeline._register_error_handler(self)
        self._steps.append(step)

    def close(self) -> list[StepOutputs]:
        """Called by whoever takes over saving the rejects and enforcing the limit."""
        self._closed = True
        return self._steps

    def output(self) -> PCollection[Reject]:
        """The rejects of all steps. Call it after the last of them is in the pipeline."""
        if not self._steps:
            raise UsageError("This Rejects has not been given to any step of a pipeline.")
        if self._output is None:
            # Built on request, because the local runner holds whatever is flattened in memory.
            name = f"{self._steps[-1].rejects.producer.full_label} rejects"  # type: ignore[union-attr]
            self._output = [step.rejects for step in self._steps] | name >> beam.Flatten()
            if not self._closed:
                tallies = [step.tallies for step in self.close()] | f"{name} tallies" >> beam.Flatten()
                tallies | f"{name} list" >> ToList() | f"{name} limit" >> beam.Map(_enforce, self.limit)
        return self._output

    def verify_closed(self) -> None:
        """Called by Beam before it runs the pipeline."""
        if not self._closed:
            raise UsageError("Rejected rows would be lost. Give the Rejects to a sink too, or take its output().")


def _enforce(tallies: Iterable[Tally], limit: Limit) -> None:
    totals = add_up(tallies)
    limit.check(totals.rejected, totals.read)
    if totals.failures:
        raise LoadError(" ".join(totals.failures))
