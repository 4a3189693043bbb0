"""Kafka Connect's properties, the example, and the pages that need a broker."""

import json
import shutil
import signal
import subprocess
import sys
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from griddb_stand_in import PASSWORD
from kafka_support import on_kafka, values_in, wait_until
from pipelines.formats import RunOptions, plan
from pipelines.formats.properties import parse
from support import ROOT, command, run_command, run_page, write
from transforms import UsageError
from transforms.messages.timestamps import ConvertTimestamp

pytestmark = on_kafka

EXAMPLE = ROOT / "examples/griddb_to_kafka"
NOON = datetime(2024, 1, 2, 12, 30, tzinfo=UTC)


def properties(*more):
    return write("connect.properties", "\n".join([(EXAMPLE / "connect-jdbc.properties").read_text(), *more]))


def test_properties_are_read_as_java_reads_them():
    text = "# note \\\na=1\r\n  b : two \\\n    lines\n!c=3\nd\\ e\\=f caf\\u00e9\\t\\\\\nempty\na=last"
    assert parse(text) == {"a": "last", "b": "two lines", "d e=f": "café\t\\", "empty": ""}


@pytest.mark.parametrize(
    ("value", "settings", "expected"),
    [
        ("2024-01-02 12:30:00", ["Timestamp", "yyyy-MM-dd hh:mm:ss"], NOON),
        ("2024-01-02 15:30:00", ["Timestamp", "yyyy-MM-dd hh:mm:ss"], NOON.replace(hour=15)),
        ("02/01/2024 12:30 AM", ["Timestamp", "dd/MM/yyyy hh:mm a"], NOON.replace(hour=0)),
        ("2024-01-02T14:30+0200", ["unix", "yyyy-MM-dd'T'HH:mmZ", "seconds"], 1704198600),
        (1704198600123, ["string", "dd MMM yyyy hh:mm:ss.SSS Z"], "02 Jan 2024 12:30:00.123 +0000"),
        (NOON.replace(hour=15), ["string", "hh:mm"], "15:30"),
        (-1, ["Date"], date(1969, 12, 31)),
        (NOON, ["Time"], "12:30:00.000000"),
    ],
)
def test_timestamp_converter(value, settings, expected):
    applied = ConvertTimestamp("at", *settings).apply(pa.record_batch({"at": [value, None]}))
    assert applied.batch["at"].to_pylist() == [expected, None]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("webapi.url=", "Add webapi.url=http://HOST:8081"),
        ("mode=timestamp", "timestamp.column.name must name one column"),
        ("table.blacklist=secrets", "does not support: table.blacklist"),
        ("value.converter=io.confluent.connect.avro.AvroConverter", "value.converter can be JsonConverter"),
        ("transforms.TimestampConverter.type=org.apache.kafka.connect.transforms.MaskField$Value", "MaskField"),
        ("connector.class=io.confluent.connect.jdbc.JdbcSinkConnector", "pipelines.load"),
    ],
)
def test_what_cannot_be_followed_is_named(setting, message):
    with pytest.raises(UsageError, match=message):
        plan(RunOptions(file=properties("webapi.url=http://127.0.0.1:1", setting)), [])


def test_container_is_published_with_its_text_as_a_time(broker, griddb):
    rows = [["a", "2024-01-02 12:30:00"], ["b", "2024-02-31 01:00:00"]]
    griddb.create("name STRING, datetime STRING", rows, key=True)
    user, _, api = griddb.url.partition("://")[2].rpartition("@")
    file = properties(
        *(f"bootstrap.servers=PLAINTEXT://{broker.address}", f"webapi.url=http://{api}", f"connection.user={user}"),
        *(f'table.whitelist="{griddb.name}"', "batch.size=1", "auto.create=true", "key.converter.schemas.enable=true"),
        *([f"connection.password={PASSWORD}"] if griddb.stand_in else []),
    )
    done = run_command(file, "--max_rejects=1", module="run")
    assert (done.returncode, "that exists" in done.output, PASSWORD in done.output) == (0, True, False)
    (value,) = values_in(broker, f"gridstore-03-{griddb.name}")
    assert value["payload"] == {"name": "a", "datetime": NOON.timestamp() * 1000}
    assert value["schema"]["name"] == griddb.name


def test_two_tables_are_followed_and_a_later_run_goes_on_from_there(broker, db):
    topics = [broker.new_topic(name=f"{db.name}-{table}") for table in "ab"]
    db.run("; ".join(f"CREATE TABLE {table} (id serial, at timestamp DEFAULT '2024-01-02')" for table in "ab"))
    file = properties(
        *(f"bootstrap.servers={broker.address}", f"connection.url=jdbc:postgresql://127.0.0.1:{db.port}/{db.name}"),
        *("connection.user=postgres", "connection.password=", "table.whitelist=a, public.b", "poll.interval.ms=50"),
        *("mode=timestamp+incrementing", "timestamp.column.name=at", "incrementing.column.name=id"),
        *(f"topic.prefix={db.name}-", "value.converter.schemas.enable=false"),
    )
    insert = "INSERT INTO a DEFAULT VALUES; INSERT INTO b DEFAULT VALUES"
    with subprocess.Popen(command(file, "--follow", module="run"), stdout=subprocess.DEVNULL) as job:
        try:
            for count in (1, 2):
                db.run(insert)
                wait_until(lambda: all(len(values_in(broker, topic)) >= count for topic in topics))  # noqa: B023
        finally:
            job.send_signal(signal.SIGTERM)
    db.run(insert)
    assert (job.returncode, run_command(file, module="run").returncode) == (0, 0)
    assert [[value["id"] for value in values_in(broker, topic)] for topic in topics] == [[1, 2, 3]] * 2


def test_example_shows_the_orders_in_kafkas_console_consumer(broker):
    arguments = [sys.executable, EXAMPLE / "run.py", f"--brokers={broker.address}"]
    output = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    assert "6 read, 4 written, 0 rejected, 2 skipped" in output
    payloads = [json.loads(line)["payload"] for line in output.splitlines() if line.startswith("{")]
    assert [each["name"] for each in payloads] == ["#1001", "#1002", "#1003", "#1004"]
    assert payloads[0] == {"name": "#1001", "title": "Tea towels, set of 3", "price": "12.00", "quantity": 2}


def test_examples_in_the_docs_run(broker, db, griddb):
    if griddb.stand_in is None:
        pytest.skip("they would leave containers on a real server")
    shutil.copy(ROOT / "pipelines/example_orders.csv", "orders.csv")
    addresses = {"broker:9092": broker.address, "postgresql://me@db/shop": db.url}
    addresses["griddb:8081"] = f"127.0.0.1:{griddb.stand_in.server_port}"
    run_page("griddb.md", addresses)
    run_page("kafka.md", addresses)
    assert len(griddb.stand_in.containers["orders"].rows) == db.value("SELECT count(*) FROM orders") == 5
    assert len(values_in(broker, "order-changes")) == 5
