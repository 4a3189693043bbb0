"""What the tests of topics and containers share."""

import json
import os
import threading
import time
import uuid
from contextlib import contextmanager, nullcontext
from urllib.parse import urlsplit

import pytest
import requests

from connectors.monitor import monitor
from griddb_stand_in import PASSWORD, StandIn
from kafka_broker import needs_kafka
from support import collect, pipeline, saved_rejects
from transforms import Rejects

on_kafka = [needs_kafka, pytest.mark.xdist_group("kafka")]


def run(source, sink, limit=0, *flags):
    """`sink(rejects)` and `source(sink)` make the two ends. Returns the summary and the saved rejects."""
    with pipeline(*flags) as p:
        write = sink(Rejects(limit, "rejects.jsonl"))
        summaries = collect((p | source(write) | write).summary)
    return summaries[-1], saved_rejects()


def read_all(source):
    with pipeline() as p:
        return collect(p | source)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def following(build):
    """Runs the pipeline that `build(p)` fills until the block ends. Gives a list that gets the error that ends it."""
    errors = []

    def follow():
        try:
            with pipeline(workers=1) as p:
                build(p)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield errors
    finally:
        monitor.stopped.set()
        thread.join()
        monitor.stopped.clear()


def values_in(broker, topic):
    return [json.loads(message.value()) for message in broker.messages(topic)]


class GridDb:
    """A database on the stand-in, or on the real Web API that BEAMLOAD_TEST_GRIDDB and GRIDDB_PASSWORD name."""

    password = "env:GRIDDB_PASSWORD"

    def __init__(self, stand_in: StandIn | None):
        self.stand_in = stand_in
        self.url = stand_in.url if stand_in else os.environ["BEAMLOAD_TEST_GRIDDB"]
        self.name = f"t_{uuid.uuid4().hex[:8]}"

    def call(self, method, path, body=None):
        login = urlsplit(self.url).username, PASSWORD if self.stand_in else os.environ["GRIDDB_PASSWORD"]
        return requests.request(method, self.url + path, json=body, auth=login, timeout=60)

    def create(self, columns, rows=(), *, key=False, kind="COLLECTION"):
        """`columns` is like "id LONG, at TIMESTAMP MICROSECOND"."""
        fields = [
            dict(zip(["name", "type", "timePrecision"], each.split(), strict=False)) for each in columns.split(",")
        ]
        definition = {"container_name": self.name, "container_type": kind, "rowkey": key, "columns": fields}
        self.call("POST", "/containers", definition).raise_for_status()
        if rows:
            self.put(rows).raise_for_status()

    def put(self, rows):
        return self.call("PUT", f"/containers/{self.name}/rows", rows)

    def rows(self):
        return sorted(
            self.call("POST", "/tql", [{"name": self.name, "stmt": "select *"}]).json()[0]["results"], key=str
        )

    def info(self):
        return self.call("GET", f"/containers/{self.name}/info").json()


@pytest.fixture(name="griddb")
def griddb_fixture(monkeypatch):
    with nullcontext() if "BEAMLOAD_TEST_GRIDDB" in os.environ else StandIn() as stand_in:
        if stand_in:
            monkeypatch.setenv("GRIDDB_PASSWORD", PASSWORD)
        database = GridDb(stand_in)
        yield database
        database.call("DELETE", "/containers", [database.name])
