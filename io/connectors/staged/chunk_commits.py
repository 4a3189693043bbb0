"""What the protocol needs for pieces that commit straight to the target."""

from dataclasses import dataclass, field

from transforms.rejects import Reject


@dataclass(frozen=True)
class Committed:
    """What became of one piece's rows."""

    written: int = 0
    skipped: int = 0
    held_back: int = 0  # Good rows that were not committed, because the reject limit was passed.
    refused: list[Reject] = field(default_factory=list)
    notes: frozenset[str] = frozenset()
