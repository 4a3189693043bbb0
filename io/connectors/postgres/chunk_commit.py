"""Committing one piece straight to the target, with its line in the ledger."""

from collections.abc import Sequence

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from connectors.monitor import monitor
from connectors.positions import stream_of
from connectors.postgres.alterations import Sequences
from connectors.postgres.catalog import TableName, lock_for_copy
from connectors.postgres.connection import Connection
from connectors.postgres.copy import Copy
from connectors.postgres.encode import text_values
from connectors.postgres.insertion import POSITION, Insertion, Sieve, converted, is_about_a_row
from connectors.postgres.ledger import ChunkRecord, Chunks, Loads
from connectors.postgres.offsets import Offsets
from connectors.postgres.staging import column, lock_name
from connectors.running_limit import RunningLimit
from connectors.staged.chunk_commits import Committed, Lines
from connectors.staged.destination import Run
from connectors.staged.history import check_still_new
from connectors.staged.shapes import Piece, Target
from transforms.batch import FileVersion
from transforms.column_types import TEXT
from transforms.rejects import Reject

_NO_LEDGER = (
    "This role cannot create Beamload's ledger, so rows are loaded at least once: a retry or a rerun can repeat them. "
    "--staging_schema gives the ledger a place."
)
_NO_LINES = "These rows have no file and line, so they are loaded at least once: a retry can repeat them."
_RESUMED = "This run resumed an earlier one, whose rows are in the counts."


class ChunkCommitter:
    def __init__(self, connection: Connection, table: TableName, home: TableName, target: Target, run: Run) -> None:
        self._table = table
        self._target = target
        self._run = run
        self._loads, self._chunks = Loads(home, table), Chunks(home, table, run.id)
        self._offsets = Offsets(home, table)
        self._has_ledger = self._loads.ensure(connection) and self._chunks.ensure(connection)
        if self._has_ledger:
            self._chunks.forget_if_emptied(connection, run)
        self._sequences: dict[str, Sequences] = {}

    def commit(self, connection: Connection, piece: Piece, limit: RunningLimit) -> Committed:
        if not piece.rows:
            limit.admits(piece, 0)
            return Committed()
        while True:
            with connection.transaction():
                connection.execute("SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL synchronous_commit TO DEFAULT")
                committed = self._attempt(connection, piece, limit)
                if committed is None or committed.held_back:
                    raise psycopg.Rollback
                monitor.check()
                monitor.chunks_committed = True
            if committed is not None:
                return committed

    def _attempt(self, connection: Connection, piece: Piece, limit: RunningLimit) -> Committed | None:
        """None if another attempt committed some of these lines meanwhile."""
        if self._has_ledger and self._loads.find(connection, self._run.load_id):
            return Committed(skipped=piece.rows)  # Publish will report the recorded load.
        file = piece.origin.file if piece.origin and self._has_ledger and not piece.lines.null_count else None
        if file and (stream := stream_of(file)):
            self._offsets.ensure(connection)
            self._offsets.lock(connection, stream)  # First, since a partition's records do not only grow in number.
        earlier = self._earlier(connection, file, piece)
        fresh = (
            piece.only(~np.isin(piece.lines.to_numpy(), np.concatenate([each.lines for each in earlier])))
            if earlier
            else piece
        )
        written, refused = self._write(connection, fresh)
        skipped, rejects = fresh.rows - written - len(refused), list(refused.values())
        if file:
            lock_name(connection, f"{self._table} {file.path}")
            if len(self._earlier(connection, file, piece)) != len(earlier):
                return None
        if not limit.admits(piece, len(refused)) and len(refused) < fresh.rows:
            return Committed(written=piece.rows - fresh.rows, held_back=fresh.rows - len(refused), refused=rejects)
        if file and len(refused) < fresh.rows:
            lines = np.delete(fresh.lines.to_numpy(), list(refused))
            self._book(file).add(connection, self._run.id, file, lines, skipped)
        notes = self._advance_sequences(connection, fresh, list(refused))
        # An earlier chunk may straddle two pieces. Its skipped rows count with the one that has its first line.
        skipped += sum(each.skipped for each in earlier if each.lines[0] in piece.lines.to_numpy())
        if skipped:
            notes.append(self._run.policy.why_skipped)
        if any(each.run_id != self._run.id for each in earlier):
            notes.append(_RESUMED)
        if not file and not self._run.policy.keyed:
            notes.append(_NO_LINES if self._has_ledger else _NO_LEDGER)
        known_by = Lines.of(file.path, piece.lines.to_numpy()) if file and not stream_of(file) else None
        return Committed(
            piece.rows - skipped - len(refused), skipped, refused=rejects, notes=frozenset(notes), lines=known_by
        )

    def _earlier(self, connection: Connection, file: FileVersion | None, piece: Piece) -> list[ChunkRecord]:
        if file is None:
            return []
        if self._run.policy.only_new_files:
            check_still_new([file], self._loads.files(connection, file.path))
        return self._book(file).around(connection, file, piece.lines.to_numpy())

    def _book(self, file: FileVersion) -> Chunks | Offsets:
        return self._offsets if stream_of(file) else self._chunks

    def _write(self, connection: Connection, piece: Piece) -> tuple[int, dict[int, Reject]]:
        """How many rows were written, and the refused ones by their place in the piece."""
        if not piece.rows:
            return 0, {}
        if (
            not self._run.policy.keyed
            and piece.columns
            and lock_for_copy(connection, self._table) >= set(piece.shape.types)
        ):
            try:
                with connection.transaction():
                    return Copy.into_target(self._table, piece).send(connection), {}
            except psycopg.Error as error:
                if not is_about_a_row(error):
                    raise
        return self._sift(connection, piece)

    def _sift(self, connection: Connection, piece: Piece) -> tuple[int, dict[int, Reject]]:
        """Rows travel as array literals, which need no privilege but the one to insert."""
        keys, types = piece.shape.keys, [column_type for _, column_type in piece.shape.types]
        texts = list(map(text_values, piece.columns, types))
        elements = [_array_elements(text) for text in texts]
        values = [
            sql.SQL("{} AS {}").format(converted(connection, column(n), TEXT, each), column(n))
            for n, each in enumerate(types)
        ]
        insertion = Insertion(
            self._table, [(self._target.columns or {})[key] for key in keys], self._run.policy, self._target.key
        )

        def statement_for(rows: Sequence[int]) -> sql.Composed:
            places = pa.array(np.asarray(rows, np.int64))
            arrays = [_array_literal(each.take(places), "text") for each in elements]
            source = sql.SQL("SELECT {} FROM unnest({}) given ({})").format(
                sql.SQL(", ").join([*values, POSITION]),
                sql.SQL(", ").join([*arrays, _array_literal(places.cast(pa.string()), "integer")]),
                sql.SQL(", ").join([*map(column, range(len(keys))), POSITION]),
            )
            return insertion.statement(source)

        sieve = Sieve(connection, self._table, keyed=self._run.policy.keyed)
        if sieve.attempt(statement_for(range(piece.rows))):
            sieve.sift(range(piece.rows), statement_for)
            sieve.retry_before_parents(lambda rows: sieve.sift(rows, statement_for))
        refused = {}
        for row in sorted(sieve.refusals):
            record = {key: text[row].as_py() for key, text in zip(keys, texts, strict=True)}
            refused[row] = sieve.reject(row, piece.source, piece.lines[row].as_py(), record)
        return sieve.written, refused

    def _advance_sequences(self, connection: Connection, piece: Piece, refused: list[int]) -> list[str]:
        if piece.shape.digest not in self._sequences:
            self._sequences[piece.shape.digest] = Sequences(connection, self._table, piece.shape.keys)
        sequences = self._sequences[piece.shape.digest]
        columns = dict(zip(piece.shape.keys, piece.columns, strict=True))
        taken = np.delete(np.arange(piece.rows), refused)
        sequences.advance(connection, {name: pc.max(columns[name].take(taken)).as_py() for name in sequences.columns})
        return list(sequences.notes)


def _array_elements(text: pa.Array) -> pa.Array:
    escaped = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), '"', '\\"')
    return pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")


def _array_literal(elements: pa.Array, element_type: str) -> sql.Composed:
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(elements)], elements), ",")[0].as_py()
    return sql.SQL("{}::{}[]").format("{" + joined + "}", sql.SQL(element_type))
