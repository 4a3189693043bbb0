"""Tying YAML's separate transforms into loads.

In Python one `Rejects` goes to each step. YAML cannot share an object, so a sink looks up the graph for the rejects and
tallies of the steps that lead to it.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional

import apache_beam as beam
from apache_beam.pvalue import PCollection

from connectors.sink import Sink, WriteResult
from pipelines.beam_yaml.catalog import REJECT_SETTINGS, SINKS, SOURCES, make
from pipelines.beam_yaml.extra_steps import Shape
from transforms.errors import LoadError, UsageError
from transforms.rejects import Rejects, StepOutputs, describe
from transforms.step import Step


class ErrorRow(NamedTuple):
    """Beam YAML's standard error, and the row's place."""

    element: str  # The record, as JSON.
    msg: str
    stack: str
    source: Optional[str]  # noqa: UP045
    line: Optional[int]  # noqa: UP045
    column: Optional[str]  # noqa: UP045


class SummaryRow(NamedTuple):
    table: str
    read: int
    written: int
    rejected: int
    skipped: int


@dataclass
class Applied:
    """A source or step that has joined the pipeline."""

    transform: Any
    outputs: list[StepOutputs]
    has_error_output: bool
    sink: tuple[Any, Sink] | None  # What a source's `sink` setting says, and the sink that was made from it.
    is_received: bool = False  # Whether a sink, or a step that fails, takes its rejects.


@dataclass
class Wiring:
    pipeline: beam.Pipeline
    launched: bool = False  # By our command, which reports a refused load itself.
    applied: dict[Any, Applied] = field(default_factory=dict)  # By the PCollection of its rows.
    inputs: list[Any] = field(default_factory=list)  # Of each of those, and of each sink.
    sinks: dict[Sink, WriteResult] = field(default_factory=dict)

    @staticmethod
    def of(pipeline: beam.Pipeline) -> "Wiring":
        if not any(isinstance(handler, Wiring) for handler in pipeline._error_handlers):
            pipeline._register_error_handler(Wiring(pipeline))
        return next(handler for handler in pipeline._error_handlers if isinstance(handler, Wiring))

    def upstream(self, rows: Any) -> Iterator[Applied]:
        waiting, seen = [rows], set()
        while waiting:
            if isinstance(each := waiting.pop(), PCollection) and each not in seen:
                seen.add(each)
                yield from filter(None, [self.applied.get(each)])
                waiting += each.producer.inputs if each.producer else ()

    def make_sink(self, name: str, config: Mapping[str, Any], rejects: Rejects | None = None) -> Sink:
        own = {key: value for key, value in config.items() if key not in REJECT_SETTINGS}
        sink: Sink = make(name, own, rejects=rejects, raise_on_refusal=not self.launched)
        return sink

    def chain(self) -> tuple[Any, list[Step], Sink] | None:
        """The source, steps and sink, if the pipeline is nothing but one row of ours."""
        transforms = [each.transform for each in self.applied.values()]
        steps = [step for each in transforms[1:] for step in (each.steps if isinstance(each, Shape) else [each])]
        unbroken = self.inputs[1:] == list(self.applied) and all(isinstance(step, Step) for step in steps)
        return (transforms[0], steps, *self.sinks) if transforms and unbroken and len(self.sinks) == 1 else None  # type: ignore[return-value]

    def close(self) -> None:
        """A bad row that nothing would receive must fail the job."""
        for applied in self.applied.values():
            if applied.sink and applied.sink[1] not in self.sinks:
                raise UsageError(
                    "A source's `sink` must be the very sink that it feeds. Write it once, with an anchor."
                )
            if not applied.is_received and not applied.has_error_output:
                applied.is_received = True
                for rejects in (each.rejects for each in applied.outputs):
                    rejects | f"{rejects.producer.full_label} must be none" >> beam.Map(_fail)  # type: ignore[union-attr]

    verify_closed = close  # Beam calls that before it runs the pipeline.


class Wired(beam.PTransform[Any, Any]):
    """One of our transforms, with the outputs that Beam YAML expects."""

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        super().__init__(name)
        self._name = name
        self._config = {key: value for key, value in config.items() if key != "error_handling"}
        handling = config.get("error_handling") or {}
        if set(handling) - {"output"}:
            raise UsageError("error_handling takes only an output here. Set a limit with the sink's max_rejects.")
        self._error_output = handling.get("output")

    def expand(self, inputs: Any) -> Any:
        if isinstance(inputs, dict):
            raise UsageError(f"{self._name} takes one input, or a list of them.")
        wiring = Wiring.of(inputs if isinstance(inputs, beam.Pipeline) else inputs.pipeline)
        return self._write(inputs, wiring) if self._name in SINKS else self._apply(inputs, wiring)

    def _apply(self, inputs: Any, wiring: Wiring) -> Any:
        config, rejects, sink = dict(self._config), Rejects(), None
        if self._name in SOURCES and (stated := config.pop("sink", None)):
            if not isinstance(stated, dict) or stated.get("type") not in SINKS:
                raise UsageError(f"A source's `sink` is a transform of one of these types: {', '.join(SINKS)}.")
            described = _described(stated["type"], stated.get("config", {}))
            sink = described, wiring.make_sink(*described, rejects)
        transform = make(self._name, config, rejects=rejects, batched=True, sink=sink and sink[1])
        rows = inputs | transform
        outputs = rejects.close()
        if rows is not inputs:
            wiring.inputs.append(inputs)
            wiring.applied[rows] = Applied(transform, outputs, bool(self._error_output), sink)
        if not self._error_output:
            return rows
        errors = [each.rejects for each in outputs] | "Rejects" >> beam.Flatten(pipeline=wiring.pipeline)
        return {"output": rows, self._error_output: _error_rows(errors)}

    def _write(self, rows: PCollection[Any], wiring: Wiring) -> Any:
        upstream, described = list(wiring.upstream(rows))[::-1], _described(self._name, self._config)
        known = [each.sink[1] for each in upstream if each.sink and each.sink[0] == described]
        if len(known) > 1:
            raise UsageError("Only a source that feeds a sink alone may name it as its `sink`.")
        sink = known[0] if known else wiring.make_sink(*described)
        handled = self._error_output or any(each.has_error_output for each in upstream)
        sink.rejects = Rejects(self._config.get("max_rejects", "100%" if handled else 0), self._config.get("rejects"))
        for applied in upstream:
            applied.is_received = True
            for outputs in applied.outputs:
                sink.rejects.add(outputs)
        wiring.inputs.append(rows)
        result = wiring.sinks[sink] = rows | sink
        summary = result.summary | "Summary row" >> beam.Map(_summary_row).with_output_types(SummaryRow)
        return {"output": summary, self._error_output: _error_rows(result.rejects)} if self._error_output else summary


def _described(name: str, config: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    return name, {key: value for key, value in config.items() if key != "error_handling"}


def _error_rows(rejects: PCollection[Any]) -> Any:
    return rejects | "Error rows" >> beam.Map(_error_row).with_output_types(ErrorRow)


def _error_row(reject: Any) -> Any:
    record = json.dumps(reject["record"], default=str)
    return ErrorRow(record, describe(reject), "", reject["source"], reject["line"], reject["column"])


def _summary_row(summary: Any) -> Any:
    return SummaryRow(*(summary[name] for name in SummaryRow._fields))


def _fail(reject: Any) -> None:
    raise LoadError(f"{describe(reject)} To set bad rows aside, give the step an error_handling output.")
