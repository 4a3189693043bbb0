"""A real, single-node Kafka broker on loopback, from the jars that scripts/setup-kafka fetches."""

import os
import socket
import subprocess
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support import ROOT, free_port

TARGET = ROOT / "tests/kafka/target"
# Short-lived programs start sooner without the optimising compiler.
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

needs_kafka = pytest.mark.skipif(
    not (TARGET / "ready").exists() and "CI" not in os.environ, reason="run scripts/setup-kafka first"
)


def java(*arguments, flags=QUICK_START):
    """The command that runs one of Kafka's own classes."""
    return ["java", "-Xmx768m", *flags, "-cp", f"{TARGET}/dependency/*", *map(str, arguments)]


class Broker:
    """`with Broker(folder) as broker:` serves at `broker.address`. `listeners` maps more names to their protocols."""

    def __init__(self, folder, settings=None, listeners=None, flags=QUICK_START):
        self._folder, self._flags = Path(folder), flags
        protocols = {"PLAIN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAIN"]
        self._settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "log.dirs": self._folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            **(settings or {}),
        }

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        file, log = self._folder / "server.properties", self._folder / "server.log"
        if not file.exists():
            file.write_text("".join(f"{name}={value}\n" for name, value in self._settings.items()))
            formatting = java("kafka.tools.StorageTool", "format", "-t", "A" + uuid.uuid4().hex[:20] + "A", "-c", file)
            subprocess.run(formatting, check=True, capture_output=True)
        with log.open("a") as output:
            self._process = subprocess.Popen(java("kafka.Kafka", file, flags=self._flags), stdout=output, stderr=output)
        host, port = self.address.split(":")
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((host, port)):
                self.admin().list_topics(timeout=60)
                return self
            time.sleep(0.1)
        self.__exit__()
        raise RuntimeError(f"Kafka did not start: {log.read_text()}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def admin(self):
        from confluent_kafka.admin import AdminClient

        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def new_topic(self, partitions=1, name=None, **config):
        from confluent_kafka.admin import NewTopic

        name, admin = name or f"topic-{uuid.uuid4().hex[:8]}", self.admin()
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        while name not in admin.list_topics(timeout=60).topics:
            time.sleep(0.02)
        return name

    def produce(self, topic, values, **options):
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": self.address, "enable.idempotence": True, "log_level": 0})
        for value in values:
            producer.produce(topic, value, **options)
        assert producer.flush(60) == 0

    def messages(self, topic):
        """All that the topic holds now, partition by partition."""
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        settings = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
        with closing(Consumer({"bootstrap.servers": self.address, "fetch.wait.max.ms": 10, **settings})) as consumer:
            unfinished = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
            found = []
            while unfinished:
                for message in consumer.consume(10_000, 0.02):
                    unfinished.discard(message.partition()) if message.error() else found.append(message)
        return sorted(found, key=lambda message: (message.partition(), message.offset()))
