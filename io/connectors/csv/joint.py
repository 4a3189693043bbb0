"""Parsing small files as one block, since a parse costs much the same for 100 rows as for 2,000."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa

from connectors.csv.chunks import Records, open_at
from connectors.csv.options import CsvOptions
from connectors.csv.parse import BlockParser, Parsed
from connectors.csv.records import count_lines
from transforms.batch import LINE, Origin, with_origin
from transforms.errors import LoadError
from transforms.rejects import Reject

_MOST_BYTES = 8 << 20  # Compressed files may hold far more than their size suggests.


def joint_key(chunk: Records) -> Hashable:
    """The same for whole files whose rows are parsed alike."""
    header = chunk.header
    return header.names, header.unnamed, header.separator, header.points_in_doubt


@dataclass(frozen=True)
class Joint:
    chunks: Sequence[Records]
    starts: list[int]  # The line of the block at which each file's rows start, and last the one past its end.
    parsed: Parsed

    @classmethod
    def of(cls, chunks: Sequence[Records], options: CsvOptions) -> Self | None:
        """None if the files might read otherwise one by one. They then also say best what is wrong with them."""
        bodies, room = [], _MOST_BYTES
        for chunk in chunks:
            with open_at(chunk.file, chunk.start, options) as opened:
                body = opened.content.read(room if chunk.size is None else min(room, chunk.size))
            chunk.file.check_unchanged()
            if (room := room - len(body)) <= 0:
                return None
            bodies.append(body + b"\n" if body and not body.endswith(b"\n") else body)
        starts = [0, *accumulate(count_lines(body, len(body)) for body in bodies)]
        least_fields = (lambda: 1) if options.pad_short_rows else _depends_on_the_file
        parser = BlockParser(chunks[0].file, chunks[0].header, options.null, least_fields)
        try:
            parsed = parser.parse(b"".join(bodies), 0)
        except LoadError:
            return None
        # A quote that one file leaves open must not be closed by the next.
        stay_apart = np.isin(starts, np.append(parsed.record_lines, starts[-1])).all()
        return cls(chunks, starts, parsed) if stay_apart else None

    def split(self, parsed: Parsed) -> Iterator[Parsed]:
        """Each file's part of the block. The first one counts the rows that were skipped."""
        lines = parsed.batch[LINE].to_numpy()
        rows = np.searchsorted(lines, self.starts).tolist()
        bad = np.searchsorted([reject["line"] or 0 for reject in parsed.rejects], self.starts).tolist()
        shifts = [chunk.first_line - start for chunk, start in zip(self.chunks, self.starts, strict=False)]
        place = parsed.batch.schema.get_field_index(LINE)
        batch = parsed.batch.set_column(place, LINE, pa.array(lines + np.repeat(shifts, np.diff(rows))))
        following = [*(chunk.file.path for chunk in self.chunks[1:]), None]
        for n, chunk in enumerate(self.chunks):
            path, skipped = chunk.file.path, 0 if n else parsed.skipped
            rejects = [_moved(reject, path, shifts[n]) for reject in parsed.rejects[bad[n] : bad[n + 1]]]
            origin = Origin(path, chunk.file.version, chunk.first_line, len(rejects), next_source=following[n])
            # A copy, since a slice that is shuffled takes the whole block with it.
            part = with_origin(pa.concat_batches([batch[rows[n] : rows[n + 1]]]), origin)
            records = len(part) + len(rejects) + skipped
            yield replace(parsed, batch=part, rejects=rejects, records=records, skipped=skipped)


def _moved(reject: Reject, source: str, shift: int) -> Reject:
    return reject | {"source": source, "line": (reject["line"] or 0) + shift}


def _depends_on_the_file() -> NoReturn:
    raise LoadError("Whether a short row is padded depends on the other rows of its own file.")
