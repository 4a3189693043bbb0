"""The JsonRead transform."""

from collections.abc import Sequence

from connectors.file_read import POLL_SECONDS, FileRead, Path, checked_encoding
from connectors.json.chunks import JsonFormat
from connectors.json.cursor import BLOCK_BYTES
from connectors.json.reading import Reading
from connectors.sink import Sink
from transforms.errors import UsageError
from transforms.flatten import FlattenRecords
from transforms.json.values import json_rows
from transforms.rejects import Rejects


class JsonRead(FileRead):
    """Reads JSON Lines, arrays of objects, single objects and GeoJSON. Large files of lines are split across workers.

    ::

        records = p | JsonRead("tracks/*.jsonl")
        p | JsonRead("feed.json", records="data.items", batched=True, flatten=FlattenRecords()) | PostgresWrite(...)

    Numbers keep every digit: in dicts they are `int` or `Decimal`. A malformed record goes to `rejects`; without
    `rejects` it fails the job. A FeatureCollection gives a row for each feature, with a column `geometry`.

    Args:
        patterns: Paths or globs. Names ending in .gz, .zst or .bz2 are decompressed.
        batched: Yield `pyarrow.RecordBatch`es, with nested values as JSON text. This is the fast way.
        records: The dotted path of the record, or of an array of records, in each document or line.
        flatten: Flattens while it reads, which saves the second parse that a step of its own takes.
        encoding: The files' encoding.
        chunk_bytes: About how much of a file one worker reads at a time.
        follow: Never end. Read lines as they are appended, and other new files once they have stopped changing.
        poll_seconds: The time between two looks at the files.
        rejects: Where bad records go. By default those of `sink`.
        sink: The one sink that these files feed, if it has `only_new_files` or a `load_id`.
    """

    def __init__(
        self,
        patterns: Path | Sequence[Path],
        *,
        batched: bool = False,
        records: str | None = None,
        flatten: FlattenRecords | None = None,
        encoding: str = "utf-8",
        chunk_bytes: int = BLOCK_BYTES,
        follow: bool = False,
        poll_seconds: float = POLL_SECONDS,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        if chunk_bytes < 1:
            raise UsageError("chunk_bytes must be at least 1.")
        reading = Reading.of(records, flatten)
        file_format = JsonFormat(reading, checked_encoding(encoding), chunk_bytes)
        super().__init__(
            patterns,
            file_format,
            None if batched else json_rows,
            follow=follow,
            poll_seconds=poll_seconds,
            wanted=reading.wanted,
            rejects=rejects,
            sink=sink,
        )
