"""The search for the rows that a database refuses, among many that it takes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

R = TypeVar("R")


class Sifter:
    """Runs of rows double after a success and halve after a refusal, and a refused run is bisected.

    A bad row thus costs about the logarithm of its distance from the last, and the whole stays linear however many
    there are.
    """

    def __init__(self, run_length: int) -> None:
        self.run_length = run_length

    def sift(self, rows: Sequence[int], attempt: Callable[[Sequence[int]], R | None]) -> Iterator[tuple[int, R]]:
        """Write the rows in order, and yield each refused one. `attempt` writes a whole run or gives a refusal."""
        start = suspect_end = 0  # A run up to `suspect_end` was refused.
        while start < len(rows):
            length = (suspect_end - start + 1) // 2 if start < suspect_end else self.run_length
            run = rows[start : start + length]
            refusal = attempt(run)
            if start >= suspect_end:
                self.run_length = max(1, len(run) // 2) if refusal else max(self.run_length, 2 * len(run))
            if refusal and len(run) > 1:
                suspect_end = start + len(run)
                continue
            if refusal:
                suspect_end = 0
                yield run[0], refusal
            start += len(run)
