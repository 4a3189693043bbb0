"""Time table to topic and topic to table beside plain scripts, on private servers: `python -m benchmarks.kafka`."""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import psycopg
from confluent_kafka import Consumer, TopicPartition

from benchmarks.harness import Case, compare, module, workbench
from benchmarks.orders import CREATE, write_orders

_PARTITIONS = 4
_LESS = ["tenth", "small"]
_PARTS = ["publish", "load", "publish-other", "load-other"]


@dataclass
class Publishing(Case):
    bench: Any = None
    messages: int = 0

    def run(self, url: str) -> None:
        before = self.bench.count("published")
        super().run(url)
        assert self.bench.count("published") - before == self.messages, f"{self.name} lost or repeated messages"


class Bench:
    def __init__(self, broker: Any, url: str, orders: Path, rows: int) -> None:
        self._broker, self._url, self._rows = broker, url, rows
        self._sizes = {"source": rows, "tenth": rows // 10, "small": 1000}
        write_orders(orders, rows)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"{CREATE}; COPY orders FROM '{orders}' CSV HEADER; ALTER TABLE orders RENAME TO source")
            for table in ("tenth", "small"):
                connection.execute(f"CREATE TABLE {table} AS TABLE source LIMIT {self._sizes[table]}")
            for table in self._sizes:
                connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (order_id)")
            connection.execute("VACUUM ANALYZE")
        broker.new_topic(_PARTITIONS, "published")
        # Filling the topics also warms up the broker.
        for topic in self._sizes:
            subprocess.run(self._publish(topic, broker.new_topic(_PARTITIONS, topic)), check=True, capture_output=True)

    def count(self, topic: str) -> int:
        consumer = Consumer({"bootstrap.servers": self._broker.address, "group.id": "count"})
        total = sum(consumer.get_watermark_offsets(TopicPartition(topic, n))[1] for n in range(_PARTITIONS))
        consumer.close()
        return total

    def publishing(self, *, other: bool) -> list[Case]:
        cases = [
            ("psycopg, `json.dumps` and `produce`", self._peer("produce", "published"), self._rows),
            ("Beamload", self._publish("source", "published"), self._rows),
        ]
        if other:
            cases = [
                ("Beamload, `--envelope`", [*self._publish("source", "published"), "--envelope"], self._rows),
                ("Beamload, dicts", self._peer("publish_dicts", "published"), self._rows),
                *((f"Beamload, {self._sizes[t]:,} rows", self._publish(t, "published"), self._sizes[t]) for t in _LESS),
            ]
        return [Publishing(name, command, None, bench=self, messages=rows) for name, command, rows in cases]

    def loading(self, *, other: bool) -> list[Case]:
        if not other:
            return [
                Case("`json.loads` and `executemany`", self._peer("consume", "source"), self._rows, CREATE),
                Case("Beamload", self._load("source"), self._rows, CREATE),
                Case("Beamload, `--commit=chunk`", self._load("source", "--commit=chunk"), self._rows, CREATE),
            ]
        topic = self._broker.new_topic(_PARTITIONS, "enveloped")
        subprocess.run([*self._publish("source", topic), "--envelope"], check=True, capture_output=True)
        return [
            Case("Beamload, envelopes", self._load(topic, "--timezone=UTC"), self._rows, CREATE),
            Case("Beamload, dicts", self._peer("load_dicts", "source"), self._rows, CREATE),
            *(Case(f"Beamload, {self._sizes[t]:,} rows", self._load(t), self._sizes[t], CREATE) for t in _LESS),
        ]

    def _publish(self, table: str, topic: str) -> list[str]:
        return _beamload(self._url, f"kafka://{self._broker.address}/{topic}", f"--input_table={table}")

    def _load(self, topic: str, *options: str) -> list[str]:
        return _beamload(f"kafka://{self._broker.address}/{topic}", self._url, "--table=orders", *options)

    def _peer(self, name: str, topic: str) -> list[str]:
        return module("benchmarks.kafka_peers", name, self._url, self._broker.address, topic)


def _beamload(source: str, destination: str, *options: str) -> list[str]:
    return module("pipelines.load", f"--input={source}", f"--output={destination}", *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    with workbench() as (folder, url), import_module("kafka_broker").Broker(folder / "kafka", flags=[]) as broker:
        bench = Bench(broker, url, folder / "orders.csv", options.rows)
        for part in options.parts or _PARTS:
            other = part.endswith("-other")
            cases = bench.publishing(other=other) if part.startswith("publish") else bench.loading(other=other)
            compare(cases, url, 1 if other else options.repeats, baselines=0 if other else 1)


if __name__ == "__main__":
    main()
