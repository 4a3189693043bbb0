"""The scripts that `benchmarks.kafka` times: `python -m benchmarks.kafka_peers NAME POSTGRES_URL BROKERS TOPIC`."""

import json
import sys
from typing import Any

import psycopg
from confluent_kafka import Consumer, Producer, TopicPartition


def produce(url: str, brokers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "compression.type": "lz4"})
    with psycopg.connect(url) as connection, connection.cursor("rows", row_factory=psycopg.rows.dict_row) as cursor:
        cursor.execute("SELECT * FROM source")
        while rows := cursor.fetchmany(10_000):
            for row in rows:
                producer.produce(topic, json.dumps(row, default=str))
            producer.poll(0)
    assert producer.flush() == 0


def consume(url: str, brokers: str, topic: str) -> None:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "peer", "fetch.queue.backoff.ms": 5})
    partitions = [TopicPartition(topic, number, 0) for number in consumer.list_topics(topic).topics[topic].partitions]
    left = sum(consumer.get_watermark_offsets(partition)[1] for partition in partitions)
    consumer.assign(partitions)
    with psycopg.connect(url) as connection:
        while left:
            rows = [json.loads(message.value() or "") for message in consumer.consume(min(left, 10_000), 1)]
            if rows:
                values = ", ".join(f"%({name})s" for name in rows[0])
                connection.cursor().executemany(f"INSERT INTO orders VALUES ({values})", rows)
                connection.commit()
                left -= len(rows)


def publish_dicts(url: str, brokers: str, topic: str) -> None:
    from connectors import KafkaWrite, PostgresRead

    _run(PostgresRead(url, "source"), KafkaWrite(f"kafka://{brokers}/{topic}"))


def load_dicts(url: str, brokers: str, topic: str) -> None:
    from connectors import KafkaRead, PostgresWrite

    write = PostgresWrite(url, "orders")
    _run(KafkaRead(f"kafka://{brokers}/{topic}", sink=write), write)


def _run(read: Any, write: Any) -> None:
    from pipelines.runner import Runner

    with Runner("DirectRunner", []).pipeline() as pipeline:
        pipeline | read | write


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
