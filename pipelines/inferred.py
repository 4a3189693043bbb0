"""Types for CSV text that is bound for a destination with no table to give it any."""

from collections.abc import Sequence
from typing import Any

from pipelines.job import applied_batches
from pipelines.options import Options
from transforms import Cast, Rejects
from transforms.batch import is_undecided
from transforms.cast import Spelling
from transforms.column_types import EMPTY, TEXT
from transforms.names import fold
from transforms.profile import merge_profiles, profile
from transforms.step import Step


def inferred_casts(source: Any, steps: Sequence[Step], options: Options, rejects: Rejects) -> list[Step]:
    """It reads the whole input once more, since the types must hold for all of it."""
    reading = options.pick("date_format")
    spelling = Spelling.of(**reading)
    texts = (
        batch.select([field.name for field in batch.schema if is_undecided(field)])
        for batch, _ in applied_batches(source, steps)
    )
    found = merge_profiles(profile(batch, spelling) for batch in texts)
    stated = {fold(name) for name, _ in options.types or ()}
    if types := {
        name: each.name for name, each in found.items() if each not in (EMPTY, TEXT) and fold(name) not in stated
    }:
        step = Cast(types, **reading, rejects=rejects)
        step.wanted = ()  # Not every file needs to have each column.
        return [step]
    return []
