"""What sinks show in a runner's monitoring. Retries count twice there, so no report rests on it."""

from collections.abc import Sequence
from typing import Any

from apache_beam.metrics.metric import Lineage, Metrics

NAMESPACE = "beamload"


def count_bundle(tally: Any) -> None:
    if tally.received:
        Metrics.counter(NAMESPACE, "rows_received").inc(tally.received)
        Metrics.distribution(NAMESPACE, "bundle_rows").update(tally.received)


def count_outcome(summary: Any, lineage: Sequence[str]) -> None:
    for count in ("read", "written", "rejected", "skipped"):
        Metrics.counter(NAMESPACE, f"rows_{count}").inc(summary[count])
    if summary["written"]:
        Lineage.sinks().add(lineage[0], *map(Lineage.wrap_segment, filter(None, lineage[1:])))
