"""A load's staging tables: creating, filling and dropping them.

Each has the number of a row's piece, its number within that piece, and then the columns of one shape, by position. A
column whose type is known has that type. One that is yet to be created is staged as text, and publish casts it once.
"""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from vertica_python import errors

from connectors.staged import owners
from connectors.staged.receipts import Receipt
from connectors.staged.shapes import Piece
from connectors.vertica.connection import Connection
from connectors.vertica.copy import Copy
from connectors.vertica.encode import as_text
from connectors.vertica.names import TableName, named
from connectors.vertica.rules import VerticaRules
from connectors.vertica.settings import Settings
from connectors.vertica.type_names import MOST_VARCHAR_BYTES, Size, string_type
from transforms.column_types import BYTES, Kind
from transforms.rejects import Reject

LEASE_SECONDS = 48 * 3600
PIECE, ROW = "_beamload_piece", "_beamload_row"
_PREFIX = "_beamload_staging_"
# Few steps, since each change of a width takes another table. Vertica sets memory aside by the declared width.
_WIDTHS = (256, 4096, MOST_VARCHAR_BYTES)
_FIND_STAGING = """
    SELECT table_name, create_time < NOW() - CAST('{lease} seconds' AS INTERVAL) FROM v_catalog.tables
    WHERE {schema} AND LEFT(table_name, {length}) = '{prefix}' AND owner_name = CURRENT_USER
"""


@dataclass(frozen=True)
class VerticaReceipt(Receipt):
    table: TableName
    sizes: tuple[Size | None, ...]  # For each column that is staged as text.

    def has_spelling(self, position: int) -> bool:
        """Whether the table has a second column there, for text as the input spelled it."""
        return self.sizes[position] is not None and self.shape.types[position][1].kind is not Kind.TEXT


class Staging:
    def __init__(self, beside: TableName, run_id: str, settings: Settings) -> None:
        self._home = TableName(settings.staging_schema or beside.schema, beside.name)
        self._schemas = {beside.schema, self._home.schema}
        self._run_id = run_id
        self.prefix = f"{_PREFIX}{run_id}_"
        self._copy = Copy(settings)
        self._created: set[TableName] = set()
        self._widths: dict[str, int] = {}

    def table(self, ending: str) -> TableName:
        return self._home.beside(self.prefix + ending)

    def fill(self, connection: Connection, piece: Piece, first: int, rules: VerticaRules) -> VerticaReceipt:
        """Commit the rows that the server takes. The receipt names the others."""
        texts = [as_text(values) for values in piece.columns]
        definitions = [f"{PIECE} INT", f"{ROW} INT"]
        sizes: list[Size | None] = []
        sent = {ROW: pa.array(np.arange(piece.rows)).cast(pa.string())}
        for position, ((key, column_type), text) in enumerate(zip(piece.shape.types, texts, strict=True)):
            known, spelled = rules.definition_of(key), piece.spellings.get(key)
            sent[column(position)] = text
            if known and not known.fitted and column_type != BYTES:
                sizes.append(None)
                definitions.append(f"{column(position)} {known.sql}")
                continue
            sizes.append(size := Size.of(text, column_type, spelled))
            wide = self._text_type(key, size.length)
            definitions.append(f"{column(position)} {wide}")
            if column_type.kind is not Kind.TEXT:
                definitions.append(f"{spelling(position)} {wide}")
                sent |= {} if spelled is None else {spelling(position): spelled}
        table = self._create(connection, piece.shape.digest, definitions)
        names = [*sent, f"{PIECE} AS {first}"]
        if piece.rows and (reasons := self._copy.send(connection, table, names, list(sent.values()))):
            good = np.ones(piece.rows, bool)
            good[list(reasons)] = False
            receipt = self.fill(connection, piece.only(good), first, rules)
            refused = [_reject(piece, texts, row, reason) for row, reason in sorted(reasons.items())]
            return replace(receipt, refused=[*refused, *receipt.refused])
        connection.run("COMMIT")
        return VerticaReceipt(piece.shape, first, piece.rows, piece.source, piece.first_line, (), table, tuple(sizes))

    def drop(self, connection: Connection) -> None:
        """Drop this load's tables, and those of any load that was killed or whose lease has run out."""
        for schema in self._schemas:
            query = _FIND_STAGING.format(
                lease=LEASE_SECONDS, schema=named("table_schema", schema), length=len(_PREFIX), prefix=_PREFIX
            )
            for name, expired in connection.run(query):
                statement = f"DROP TABLE IF EXISTS {TableName(schema, name).sql} CASCADE"
                if name.startswith(self.prefix):
                    connection.run(statement)
                elif (run := re.match(f"{_PREFIX}([0-9a-f]{{16}})_", name)) and (expired or owners.has_ended(run[1])):
                    with suppress(errors.QueryError):  # Its owner is alive after all.
                        connection.run(statement)

    def _text_type(self, key: str, length: int) -> str:
        self._widths[key] = longest = max(self._widths.get(key, 0), length)
        return string_type("VARCHAR", next((width for width in _WIDTHS if longest <= width), longest))

    def _create(self, connection: Connection, shape: str, definitions: list[str]) -> TableName:
        table = self.table(hashlib.sha256(repr((shape, definitions)).encode()).hexdigest()[:12])
        if table not in self._created:
            owners.check_wanted(self._run_id)
            # These clauses make the projection now. Left to the first COPYs, they would fight for its lock.
            with suppress(errors.DuplicateObject):
                connection.run(
                    f"CREATE TABLE IF NOT EXISTS {table.sql} ({', '.join(definitions)}) "
                    f"ORDER BY {PIECE}, {ROW} SEGMENTED BY HASH({ROW}) ALL NODES"
                )
            self._created.add(table)
        return table


def column(position: int) -> str:
    return f"_{position + 1}"


def spelling(position: int) -> str:
    return f"_{position + 1}_spelled"


def _reject(piece: Piece, texts: list[pa.Array], row: int, reason: str) -> Reject:
    keys = piece.shape.keys
    # The server speaks of the staging table, as in: Invalid integer format 'x' for column 2 (_1)
    place = re.search(r"column \d+ \(_(\d+)\)", reason)
    name = keys[int(place[1]) - 1] if place and 0 < int(place[1]) <= len(keys) else None
    if place and name:
        reason = reason.replace(place[0], f"column {name}")
    record = {key: text[row].as_py() for key, text in zip(keys, texts, strict=True)}
    return Reject(source=piece.source, line=piece.lines[row].as_py(), column=name, reason=f"{reason}.", record=record)
