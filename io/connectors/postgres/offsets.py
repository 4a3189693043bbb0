"""The offsets of each partition that a table has had. They commit in the transaction that writes their rows.

A row of the ledger holds either the offsets of one chunk, or, with NULL for them, all offsets up to its last. That
one moves on only once the rejects below it are saved too, and replaces the chunks that it covers.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import psycopg
from numpy.typing import NDArray

from connectors.positions import Advance, Position, stream_of
from connectors.postgres.catalog import TableName, value
from connectors.postgres.connection import Connection, Server, explain, is_transient
from connectors.postgres.ledger import Book, ChunkRecord
from connectors.postgres.staging import lock_name
from connectors.postgres.target import find_place
from connectors.retries import retrying
from connectors.staged.chunk_commits import pack_lines, unpack_lines
from transforms.batch import FileVersion
from transforms.errors import LoadError

T = TypeVar("T")

_COLUMNS = """
    number bigint GENERATED ALWAYS AS IDENTITY,
    target regclass NOT NULL,
    stream text NOT NULL,
    run_id text NOT NULL,
    first_offset bigint NOT NULL,
    last_offset bigint NOT NULL,
    offsets bytea,
    skipped bigint NOT NULL,
    PRIMARY KEY (target, stream, last_offset, number)
"""
_OF_STREAM = "FROM {table} WHERE target = {target} AND stream = {0}"
_INSERT = """
    INSERT INTO {table} (target, stream, run_id, first_offset, last_offset, offsets, skipped)
    VALUES ({target}, {0}, {1}, {2}, {3}, {4}, {5})
"""


class Offsets(Book):
    def __init__(self, home: TableName, target: TableName) -> None:
        super().__init__(home.beside("_beamload_offsets"), _COLUMNS, target)

    def position(self, connection: Connection, stream: str) -> Position | None:
        """The next offset, and ascending pairs of a first offset past it that is committed and one that is not."""
        rows = connection.execute(self._query(f"SELECT last_offset, offsets {_OF_STREAM}", stream)).fetchall()
        if not rows:
            return None
        offset = max((last + 1 for last, packed in rows if packed is None), default=0)
        chunks = [unpack_lines(packed) for _, packed in rows if packed is not None]
        done = np.unique(np.concatenate([np.zeros(0, np.int64), *chunks]))
        return {"offset": offset, "committed": np.setxor1d(done[done >= offset], done[done >= offset] + 1).tolist()}

    def around(self, connection: Connection, file: FileVersion, lines: NDArray[np.int64]) -> list[ChunkRecord]:
        query = self._query(
            f"SELECT number, run_id, last_offset, offsets, skipped {_OF_STREAM} "
            "AND last_offset >= {1} AND first_offset <= {2} ORDER BY number",
            stream_of(file),
            int(lines.min()),
            int(lines.max()),
        )
        return [
            ChunkRecord(number, run_id, lines[lines <= last] if packed is None else unpack_lines(packed), skipped)
            for number, run_id, last, packed, skipped in connection.execute(query)
        ]

    def add(
        self, connection: Connection, run_id: str, file: FileVersion, lines: NDArray[np.int64], skipped: int
    ) -> None:
        bounds = int(lines.min()), int(lines.max())
        connection.execute(self._query(_INSERT, stream_of(file), run_id, *bounds, pack_lines(lines), skipped))

    def lock(self, connection: Connection, stream: str) -> None:
        lock_name(connection, f"{self._target} {stream}")

    def advance(self, connection: Connection, run_id: str, advance: Advance) -> None:
        """It never goes back, whatever an abandoned attempt may still send."""
        self.lock(connection, advance.stream)
        last = advance.after["offset"] - 1
        ahead = self._query(f"SELECT 1 {_OF_STREAM} AND offsets IS NULL AND last_offset >= {{1}}", advance.stream, last)
        if not connection.execute(ahead).fetchone():
            connection.execute(self._query(f"DELETE {_OF_STREAM} AND last_offset <= {{1}}", advance.stream, last))
            connection.execute(self._query(_INSERT, advance.stream, run_id, 0, last, None, 0))

    def publish(self, connection: Connection, run_id: str, advances: Sequence[Advance], *, expected: bool) -> None:
        """With `expected`, the rows of this transaction are new only if the positions are as they were read."""
        self.ensure(connection)
        for advance in sorted(advances, key=lambda advance: advance.stream):
            self.lock(connection, advance.stream)
            if expected and self.position(connection, advance.stream) != advance.before:
                raise LoadError("Another load has loaded some of these messages meanwhile. Run this one again.")
            self.advance(connection, run_id, advance)


@dataclass(frozen=True)
class OffsetLedger:
    """A source's view of the offsets. With `from_start` it shows none, for a load that replaces the rows."""

    server: Server
    table: TableName
    staging_schema: str | None
    from_start: bool
    commits_with_rows = True

    def read(self, streams: Sequence[str]) -> list[Position | None]:
        def attempt(connection: Connection, offsets: Offsets) -> list[Position | None]:
            exists = offsets.exists(connection)
            if not exists and not value(connection, "SELECT has_schema_privilege(%s, 'CREATE')", offsets.table.schema):
                raise LoadError(f"This role cannot create {offsets.table}. Give it a place with --staging_schema.")
            return [offsets.position(connection, each) if exists and not self.from_start else None for each in streams]

        return self._retried(attempt)

    def save(self, advances: Sequence[Advance]) -> None:
        self._retried(lambda connection, offsets: offsets.publish(connection, "", advances, expected=False))

    def _retried(self, work: Callable[[Connection, Offsets], T]) -> T:
        def attempt() -> T:
            with closing(self.server.connect(f"beamload offsets {id(self):x}")) as connection, connection.transaction():
                place = find_place(connection, self.table, self.staging_schema)
                return work(connection, Offsets(place.home, place.table))

        try:
            return retrying(is_transient)(attempt)
        except psycopg.Error as error:
            raise explain(error, str(self.table)) from None
