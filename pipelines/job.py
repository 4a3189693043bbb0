"""A job that is ready to launch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa

from connectors.files import InputFile
from connectors.sink import Sink, WriteResult
from connectors.staged import StagedWrite
from connectors.staged.preview import Preview, preview
from pipelines.runner import Runner
from transforms.rejects import Reject
from transforms.step import Step


@dataclass(frozen=True)
class Job:
    runner: Runner
    build: Callable[[beam.Pipeline], Sequence[WriteResult]]  # Adds the steps, and returns each sink's result.
    preview: Callable[[], Preview] | None = None
    files: Sequence[InputFile] = ()  # Their size measures the progress, and nothing may be written over them.
    closing_lines: Callable[[], Iterable[str]] = tuple  # Printed after a load that succeeded.


def chain(runner: Runner, source: Any, steps: Sequence[Step], sink: Sink) -> Job:
    """It has a preview if the sink writes to a table and the source has `batches()`."""

    def build(pipeline: beam.Pipeline) -> list[WriteResult]:
        return [through(pipeline | source, steps) | sink]

    if isinstance(sink, StagedWrite) and hasattr(source, "batches"):
        return Job(runner, build, partial(_preview, source, steps, sink))
    return Job(runner, build)


def through(rows: Any, transforms: Iterable[Any], prefix: str = "") -> Any:
    """Applies each in turn. They are numbered, since Beam refuses two with one label."""
    for number, transform in enumerate(transforms, 1):
        rows |= f"{prefix}{number}. {transform.label}" >> transform
    return rows


def applied_batches(source: Any, steps: Sequence[Step]) -> Iterator[tuple[pa.RecordBatch, list[Reject]]]:
    """Each batch after the steps, and its rejects, with no pipeline."""
    for batch, rejects in source.batches():
        for step in steps:
            applied = step.apply(batch)
            batch, rejects = applied.batch, [*rejects, *applied.rejects]
        yield batch, rejects


def _preview(source: Any, steps: Sequence[Step], sink: StagedWrite) -> Preview:
    return preview(sink.new_load(), applied_batches(source, [*steps, *sink.own_steps]))
