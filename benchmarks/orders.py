"""The benchmark's input: orders with twelve mixed columns, about 148 bytes a row."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = {
    "order_id": "bigint",
    "customer_id": "bigint",
    "quantity": "integer",
    "ordered_at": "timestamp",
    "ship_date": "date",
    "gift": "boolean",
    "price": "numeric(10,2)",
    "latitude": "double precision",
    "longitude": "double precision",
    "status": "text",
    "email": "text",
    "note": "text",
}


def create_statement(columns: Mapping[str, str]) -> str:
    return f"CREATE TABLE orders ({', '.join(f'{name} {kind}' for name, kind in columns.items())})"


CREATE = create_statement(COLUMNS)
_STATUSES = ["new", "paid", "shipped", "delivered", "returned"]
_NOTES = [
    None,
    "leave at the door",
    "call before delivery",
    '"ring twice, then wait"',
    '"marked ""fragile"" on top"',
    "livraison à côté du café",
    "no substitutions please",
    "second floor on the left",
]
_ROWS_PER_WRITE = 250_000


Text = dict[str, pa.Array]  # Some rows by column, as the file spells them.


def write_orders(
    path: Path, rows: int, *, id_step: int = 1, separator: str = ",", respell: Callable[[Text], Text] = dict
) -> None:
    """Write the same file for the same number of rows."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, _ROWS_PER_WRITE):
            columns = _columns(random, first, min(_ROWS_PER_WRITE, rows - first), id_step)
            text = respell(dict(zip(COLUMNS, map(_text, columns), strict=True)))
            lines = pc.binary_join_element_wise(*text.values(), separator, null_handling="replace").to_pylist()
            file.write("\n".join([separator.join(text)] * (first == 0) + lines).encode() + b"\n")


def _columns(random: np.random.Generator, first: int, rows: int, id_step: int) -> list[pa.Array]:
    ordered_at = np.datetime64("2022-01-01T00:00:00") + random.integers(0, 3 * 365 * 86400, rows)
    customers = random.integers(1, 1_000_000, rows)
    cents = pc.utf8_lpad(_text(random.integers(0, 100, rows)), 2, "0")
    return [
        np.arange(first, first + rows) * id_step + 1,
        customers,
        random.integers(1, 50, rows),
        ordered_at,
        pa.array(ordered_at.astype("datetime64[D]") + random.integers(1, 9, rows), mask=random.random(rows) < 0.1),
        random.random(rows) < 0.2,
        pc.binary_join_element_wise(_text(random.integers(1, 2000, rows)), cents, "."),
        random.uniform(-90, 90, rows),
        random.uniform(-180, 180, rows),
        pc.take(_STATUSES, random.integers(0, len(_STATUSES), rows)),
        pc.binary_join_element_wise("user", _text(customers), "@example.com", ""),
        pc.take(_NOTES, random.integers(0, len(_NOTES), rows)),
    ]


def _text(values: pa.Array) -> pa.Array:
    return pa.array(values).cast(pa.string())
