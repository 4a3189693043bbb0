"""What a load would do, without changing anything."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from connectors.reject_files import earliest
from connectors.staged.conform import Conformer
from connectors.staged.load import Load
from connectors.staged.receipts import new_columns
from connectors.staged.shapes import Column, Shape
from transforms.batch import LINE, without_lines
from transforms.notes import merge_notes
from transforms.rejects import Reject

_ROWS = 5


@dataclass(frozen=True)
class Preview:
    table: str
    columns: list[Column]
    create_statement: str | None  # None if the table exists.
    rows: list[dict[Any, Any]]  # The first good ones, as the input spells them.
    read: int
    rejected: int
    first_rejects: list[Reject]
    notes: list[str]


def preview(load: Load, batches: Iterable[tuple[pa.RecordBatch, Sequence[Reject]]]) -> Preview:
    """Goes through the whole input, because a new table's types must hold for all of it."""
    with closing(load.open()) as session:
        target = session.describe()
        conformer = Conformer(target, load.run.policy, load.spelling)
        shapes: dict[Shape, None] = {}
        rows: list[dict[Any, Any]] = []
        first_rejects: list[Reject] = []
        read = rejected = 0
        for batch, unreadable in batches:
            unfit: list[Reject] = []
            for part in conformer.parts(batch):
                piece, rejects = conformer.conform(part)
                shapes[piece.shape], unfit = None, unfit + rejects
                target.rules.previewed(piece)
            read, rejected = read + len(batch) + len(unreadable), rejected + len(unfit) + len(unreadable)
            first_rejects = earliest([*first_rejects, *unreadable, *unfit])
            if len(rows) < _ROWS:
                bad = pc.is_in(part.column(LINE), pa.array([each["line"] for each in unfit], pa.int64()))
                good = without_lines(part.filter(pc.invert(bad)))
                keys = conformer.keys_of(part)
                rows += [dict(zip(keys, row.values(), strict=True)) for row in good[: _ROWS - len(rows)].to_pylist()]
        staged, existing = [each for shape in shapes for each in shape.types], target.columns or {}
        created = new_columns([each for each in staged if each[0] not in existing], target)
        statement = session.create_statement(created) if target.columns is None and created else None
    columns = {key: existing.get(key) or created[key] for key, _ in staged}
    notes = merge_notes(conformer.notes) + [f"The column {key} would be added." for key in created if statement is None]
    return Preview(target.name, list(columns.values()), statement, rows, read, rejected, first_rejects, notes)
