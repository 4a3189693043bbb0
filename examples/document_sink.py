"""A whole sink: it keeps each row as a JSON document under its key, in a SQLite file. See docs/adding-a-sink.md."""

import sqlite3
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from connectors import CsvRead
from connectors.direct import DirectWrite, Outcome, Parcel, Prepared
from transforms import LoadError, Rejects, json_text
from transforms.rejects import Fault, rejects_of


class DocumentWrite(DirectWrite):
    def __init__(self, path: str, *, key: str, rejects: Rejects | None = None, raise_on_refusal: bool = True) -> None:
        super().__init__(Store(path, key), rejects, raise_on_refusal=raise_on_refusal)


@dataclass(frozen=True)
class Store:
    """The `Destination`. It travels in the pipeline, so it holds no connection."""

    path: str
    key: str
    table: str = "documents"

    def open(self) -> "StoreSender":
        try:
            # Parcels are delivered on another thread, one at a time. The timeout waits out other workers.
            connection = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
            connection.execute("CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, body TEXT NOT NULL)")
        except sqlite3.Error as error:
            raise LoadError(f"Cannot open {self.path}: {error}.") from None
        return StoreSender(connection, self.key)


@dataclass(frozen=True)
class StoreSender:
    """The `Sender`: one worker's connection."""

    connection: sqlite3.Connection
    key: str

    def start_bundle(self) -> None:
        """It remembers no rows, so it has none to forget."""

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        lacking = [] if self.key in batch.schema.names else [self.key]
        keys = pa.nulls(len(batch), pa.string()) if lacking else batch[self.key].cast(pa.string())
        fault = Fault(column=self.key, reason="A document needs a key.")
        faults = {row: [fault] for row in pc.indices_nonzero(keys.is_null()).to_pylist()}
        good = batch.filter(keys.is_valid())
        deliver = partial(self.deliver, keys.drop_null().to_pylist(), json_text.records(good).to_pylist())
        return Prepared(
            [Parcel(len(good), deliver)], list(rejects_of(batch, faults)) if faults else [], lacking=lacking
        )

    def deliver(self, keys: list[str], bodies: list[str]) -> Outcome:
        try:
            with self.connection:  # Replacing makes it harmless when a bundle runs again.
                self.connection.executemany("REPLACE INTO documents VALUES (?, ?)", zip(keys, bodies, strict=True))
        except sqlite3.Error as error:
            return Outcome(error=f"The documents were not stored: {error}.")
        return Outcome(written=len(keys), keys=b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys))

    def close(self) -> None:
        self.connection.close()


if __name__ == "__main__":
    with beam.Pipeline("FnApiRunner") as p:
        sink = DocumentWrite("orders.db", key="Order ID", rejects=Rejects(limit=10, path="rejects.jsonl"))
        result = p | CsvRead("orders.csv", batched=True, sink=sink) | sink
        result.summary | beam.Map(print)
