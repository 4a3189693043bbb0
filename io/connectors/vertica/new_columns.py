"""Defining the columns and tables that a load creates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from connectors.staged.shapes import Column
from connectors.vertica.names import TableName, identifier
from connectors.vertica.staging import VerticaReceipt
from connectors.vertica.type_names import Size, definition, type_for


def staged_sizes(receipts: Iterable[VerticaReceipt]) -> defaultdict[str, Size]:
    sizes: defaultdict[str, Size] = defaultdict(Size)
    for receipt in receipts:
        for key, size in zip(receipt.shape.keys, receipt.sizes, strict=True):
            sizes[key] |= size or Size()
    return sizes


def sized(columns: Mapping[str, Column], sizes: Mapping[str, Size]) -> dict[str, Column]:
    """Give Vertica's types to the columns that have none yet."""
    return {key: replace(each, declared=_declared(each, sizes[key])) for key, each in columns.items()}


def create_statement(table: TableName, columns: Iterable[Column], key: Sequence[str]) -> str:
    lines = [f"{identifier(each.name)} {each.declared}" for each in columns]
    if key:
        lines.append(f"PRIMARY KEY ({', '.join(map(identifier, key))}) ENABLED")
    return f"CREATE TABLE {table.sql} (\n    " + ",\n    ".join(lines) + "\n)"


def _declared(column: Column, size: Size) -> str:
    if column.inferred:
        return type_for(column.type, size)
    stated = definition(column.declared)
    return type_for(column.type, size) + stated.constraints if stated.fitted else column.declared
