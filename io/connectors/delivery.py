"""Tying a source's position to the sink that delivers its rows."""

from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, PCollection
from apache_beam.transforms.userstate import is_stateful_dofn

from connectors.positions import Advance, Positions
from transforms.errors import UsageError


@dataclass(frozen=True)
class Delivery:
    positions: Positions
    rows: PCollection[Any]  # As they leave the source.
    advances: PCollection[Advance] | None  # None for a source that follows, and so saves them itself.

    def check_path(self, rows: PCollection[Any]) -> None:
        """A follower takes the end of a bundle for its delivery, which holds only while the sink is in that bundle."""
        step: Any = rows.producer
        while self.advances is None and step is not self.rows.producer:
            if not isinstance(step.transform, beam.ParDo) or step.side_inputs or is_stateful_dofn(step.transform.dofn):
                raise UsageError(
                    f"A source that follows would save its position before the rows had passed {step.full_label}. "
                    "Between it and its sink, use only steps with no shuffle, state or side input."
                )
            step = step.inputs[0].producer

    def for_last_step(self) -> list[Any]:
        return [self.advances] if self.positions.commits_with_rows else []

    def saved_after(self, summary: Any) -> Any:
        if self.advances is None or self.positions.commits_with_rows:
            return summary
        return summary | "Save positions" >> beam.Map(_save, self.positions, AsList(self.advances))


def _save(summary: Any, positions: Any, advances: Any) -> Any:
    if not summary["error"]:
        positions.save(advances)
    return summary
