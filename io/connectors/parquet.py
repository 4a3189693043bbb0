"""Reading Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from connectors.file_read import POLL_SECONDS, Block, Chunk, Company, FileFormat, FileRead, Path
from connectors.files import InputFile, open_input
from connectors.sink import Sink
from transforms.batch import LINE, Origin, with_origin, without_lines
from transforms.errors import LoadError
from transforms.step import Applied

_BATCH_BYTES = 4 << 20


class ParquetRead(FileRead):
    """Reads Parquet files, a row group for each worker. Values keep their types, and a reject's line is its row number.

    Args:
        patterns: Paths or globs.
        batched: Yield `pyarrow.RecordBatch`es, which is the fast way. Otherwise yield dicts.
        follow: Never end, and read each new file once it has stayed the same between two polls.
        poll_seconds: The time between those polls.
        sink: The one sink that these files feed, if it has `only_new_files` or a `load_id`.
    """

    def __init__(
        self,
        patterns: Path | Sequence[Path],
        *,
        batched: bool = False,
        follow: bool = False,
        poll_seconds: float = POLL_SECONDS,
        sink: Sink | None = None,
    ) -> None:
        super().__init__(
            patterns,
            _ParquetFormat(),
            None if batched else _as_rows,
            follow=follow,
            poll_seconds=poll_seconds,
            sink=sink,
        )


@dataclass(frozen=True)
class _RowGroup(Chunk):
    number: int | None  # None in a file of no rows, which still has columns.
    first_row: int


class _ParquetFormat(FileFormat):
    def plan(self, file: InputFile) -> Iterator[Chunk]:
        with _opened(file) as parquet:
            sizes = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
        firsts = (1 + np.cumsum([0, *sizes])).tolist()
        yield from [_RowGroup(file, number, firsts[number]) for number, rows in enumerate(sizes) if rows] or [
            _RowGroup(file, None, 1)
        ]

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        assert isinstance(chunk, _RowGroup)
        row, file = chunk.first_row, chunk.file
        with _opened(file) as parquet:
            batches = [pa.RecordBatch.from_pylist([], parquet.schema_arrow)]
            if chunk.number is not None:
                group = parquet.metadata.row_group(chunk.number)
                size = np.clip(_BATCH_BYTES * group.num_rows // max(1, group.total_byte_size), 1, 32_768)
                batches = parquet.iter_batches(size, [chunk.number], use_threads=False)
            for batch in batches:
                numbered = without_lines(batch).append_column(LINE, pa.array(np.arange(row, row + len(batch))))
                share = file.size * len(batch) // max(1, parquet.metadata.num_rows)
                yield Block(Applied(len(batch), with_origin(numbered, Origin(file.path, file.version, row, 0))), share)
                row += len(batch)
        file.check_unchanged()


@contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    with open_input(file) as opened:
        try:
            yield pq.ParquetFile(opened.stored, buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=True)
        except pa.ArrowException as error:
            raise LoadError(f"{file.path} is not a whole Parquet file: {error}") from None


def _as_rows(batch: pa.RecordBatch) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = without_lines(batch).to_pylist()
    return rows
