"""Moving the rows that have a receipt from the staging tables into a table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from vertica_python import errors

from connectors.staged.policy import Policy
from connectors.staged.receipts import Staged
from connectors.staged.shapes import Column
from connectors.vertica.connection import Connection
from connectors.vertica.copy import copy_own_rows
from connectors.vertica.names import TableName, identifier
from connectors.vertica.staging import PIECE, ROW, VerticaReceipt, column, spelling
from connectors.vertica.type_names import definition
from transforms.column_types import BYTES, TEXT
from transforms.errors import LoadError


class Move:
    """`receipts` are in the order of the input. They go into the table `index`, to be joined with the staged rows."""

    def __init__(self, connection: Connection, receipts: Sequence[VerticaReceipt], index: TableName, hint: str) -> None:
        self._connection = connection
        self._receipts = [receipt for receipt in receipts if receipt.rows]
        self._index = index
        self._hint = hint
        self.rows = sum(receipt.rows for receipt in receipts)

    def prepare(self) -> None:
        """Check that all receipted rows are there. This commits."""
        if not self._receipts:
            return
        self._connection.run(f"CREATE TABLE {self._index.sql} (piece INT, place INT)")
        places = [(receipt.first, place) for place, receipt in enumerate(self._receipts)]
        copy_own_rows(self._connection, self._index, places)
        self._connection.run("COMMIT")
        for table, places_there in self._by_table(range(len(self._receipts))).items():
            part = Staged(self._receipts[places_there[0]].shape, [self._receipts[place] for place in places_there])
            try:
                if self._connection.value(f"SELECT COUNT(*) FROM {self._joined(table)}") != part.rows:
                    raise part.lost()
            except errors.MissingRelation:
                raise part.lost() from None

    def run(self, table: TableName, columns: Mapping[str, Column], policy: Policy, key: Sequence[str]) -> int:
        """`columns` gives the table's column for each key of the shapes. Returns how many rows were written."""
        everything = range(len(self._receipts))
        if not policy.keyed:
            written = sum(self._insert(table, columns, places) for places in self._by_table(everything).values())
            if written != self.rows:
                raise LoadError(f"{self.rows:,} rows were staged, but Vertica inserted {written:,}. Run it again.")
            return written
        # A statement sets one list of columns, and which row of a key wins depends on the order.
        stretches = groupby(everything, lambda place: {columns[each].name for each in self._receipts[place].shape.keys})
        written = sum(self._merge(table, columns, list(places), policy, key) for _, places in stretches)
        if policy.mode == "upsert" and self._receipts:  # A key that is written twice counts once.
            winners = self._winners(columns, key, everything, policy, key)
            written = self._connection.value(f"SELECT COUNT(*) FROM ({winners}) winners")
        return written

    def _insert(self, table: TableName, columns: Mapping[str, Column], places: Sequence[int]) -> int:
        receipt = self._receipts[places[0]]
        if not receipt.shape.keys:
            raise LoadError(f"Some rows have none of the columns of {table}. Give each row at least one value.")
        names = ", ".join(identifier(columns[key].name) for key in receipt.shape.keys)
        values = ", ".join(_value(receipt, n, columns[key]) for n, key in enumerate(receipt.shape.keys))
        statement = f"INSERT{self._hint} INTO {table.sql} ({names}) SELECT {values} FROM {self._joined(receipt.table)}"
        return int(self._connection.value(statement))

    def _merge(
        self, table: TableName, columns: Mapping[str, Column], places: Sequence[int], policy: Policy, key: Sequence[str]
    ) -> int:
        names = [columns[each].name for each in self._receipts[places[0]].shape.keys]
        given = {name: f"given.{column(position)}" for position, name in enumerate(names)}
        matches = " AND ".join(f"kept.{identifier(name)} = {given[name]}" for name in key)
        changes = ", ".join(f"{identifier(name)} = {given[name]}" for name in names if name not in key)
        winners = self._winners(columns, names, places, policy, key)
        statement = [
            f"MERGE{self._hint} INTO {table.sql} kept USING ({winners}) given ON {matches}",
            f"WHEN MATCHED THEN UPDATE SET {changes}" if changes and policy.mode == "upsert" else "",
            f"WHEN NOT MATCHED THEN INSERT ({', '.join(map(identifier, names))}) VALUES ({', '.join(given.values())})",
        ]
        return int(self._connection.value(" ".join(filter(None, statement))))

    def _winners(
        self,
        columns: Mapping[str, Column],
        names: Sequence[str],
        places: Sequence[int],
        policy: Policy,
        key: Sequence[str],
    ) -> str:
        """One row for each key, as MERGE demands, and every row whose key has a NULL and so matches nothing."""
        selects = []
        for table, (first, *_) in self._by_table(places).items():
            receipt = self._receipts[first]
            values = {columns[k].name: _value(receipt, n, columns[k]) for n, k in enumerate(receipt.shape.keys)}
            listed = ", ".join(f"{values[name]} AS {column(position)}" for position, name in enumerate(names))
            among = f"place BETWEEN {places[0]} AND {places[-1]}"
            selects.append(f"SELECT {listed}, place, {ROW} FROM {self._joined(table)} WHERE {among}")
        keys = [column(names.index(name)) for name in key]
        order = "DESC" if policy.mode == "upsert" else "ASC"
        turn = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(keys)} ORDER BY place {order}, {ROW} {order})"
        wins = " OR ".join(["turn = 1", *(f"{each} IS NULL" for each in keys)])
        return (
            f"SELECT * FROM (SELECT *, {turn} AS turn FROM ({' UNION ALL '.join(selects)}) staged) ranked WHERE {wins}"
        )

    def _by_table(self, places: Iterable[int]) -> dict[TableName, list[int]]:
        tables: dict[TableName, list[int]] = {}
        for place in places:
            tables.setdefault(self._receipts[place].table, []).append(place)
        return tables

    def _joined(self, table: TableName) -> str:
        return f"{table.sql} JOIN {self._index.sql} ON {PIECE} = piece"


def _value(receipt: VerticaReceipt, position: int, wanted: Column) -> str:
    final, staged = definition(wanted.declared), column(position)
    if receipt.sizes[position] is None:
        return staged
    if final.type == BYTES:
        return f"HEX_TO_BINARY(SUBSTR({staged}, 3))"
    if final.type != TEXT:
        return f"CAST({staged} AS {final.sql})"
    # With no cast, a value that is too long is an error. A cast would cut it.
    return f"COALESCE({spelling(position)}, {staged})" if receipt.has_spelling(position) else staged
