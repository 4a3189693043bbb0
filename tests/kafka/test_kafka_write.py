"""Publishing rows to a real broker."""

import json
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path

import apache_beam as beam
import pytest

from connectors import JsonRead, KafkaRead, KafkaWrite, PostgresRead, PostgresWrite
from connectors.kafka import topic as topics
from kafka_broker import java
from kafka_support import on_kafka, run, values_in
from support import counts, free_port, write
from transforms import LoadError, UsageError

pytestmark = on_kafka

TYPES = """
    CREATE TABLE s (id smallint, n bigint, ratio real, gift boolean, note text, price numeric(10,3), amount numeric,
        day date, seen timestamptz, clock time, data bytea);
    INSERT INTO s VALUES
        (1, 9007199254740993, 0.1, true, E'é"\\t', 27.1, -1.28, '1969-12-31',
            '1969-12-31 23:59:59.999Z', '12:30', '\\x00ff'),
        (2, -1, 3, false, '', 0, 123456789012345678901234567890, '2024-02-29', '2024-01-02 03:04:05Z', '00:00', '');
    INSERT INTO s (id) VALUES (3)
"""


def publish(url, rows, limit=0, **options):
    source = lambda _: beam.Create([0]) | beam.FlatMap(lambda _: rows)  # noqa: E731
    return run(source, lambda rejects: KafkaWrite(url, rejects=rejects, **options), limit)


def publish_table(db, url, limit=0, **options):
    return run(
        lambda sink: PostgresRead(db.url, "s", batched=True, sink=sink),
        lambda rejects: KafkaWrite(url, rejects=rejects, **options),
        limit,
    )


def test_plain_json_keeps_every_digit_and_keys_go_where_java_sends_them(broker):
    topic = broker.new_topic(7)
    rows = [{"id": "abc", "price": Decimal("1.10"), "day": date(2024, 1, 2), "tags": ["a"], "none": None}]
    assert counts(publish(f"kafka://{broker.address}/{topic}", rows, key="id")[0]) == (1, 1, 0, 0)
    (message,) = broker.messages(topic)
    assert message.value() == b'{"id":"abc","price":1.10,"day":"2024-01-02","tags":["a"],"none":null}'
    assert (message.key(), message.partition()) == (b"abc", 479470107 % 7)  # Kafka's murmur2 of "abc".


def test_values_from_a_json_file_keep_their_kinds(broker, topic, url):
    records = [{"v": 1, "w": "1"}, {"v": "two", "w": "2024-01-02"}, {"v": [3], "w": None}]
    file = write("in.jsonl", "\n".join(map(json.dumps, records)))
    run(lambda sink: JsonRead(file, batched=True, sink=sink), lambda rejects: KafkaWrite(url, rejects=rejects))
    assert values_in(broker, topic) == records


def test_kafkas_own_converter_reads_our_envelopes_and_we_read_its(broker, topic, url, db):
    db.run(TYPES)
    publish_table(db, url, envelope=True, key=["id", "day"])
    publish_table(db, url, envelope=True, decimal_format="numeric")
    messages = broker.messages(topic)
    assert json.loads(messages[0].value())["payload"]["price"] == "adw="
    ours = b"\n".join([*(message.value() for message in messages), messages[0].key()])
    converter = java(Path(__file__).parent / "Convert.java")
    lines = subprocess.run(converter, input=ours, capture_output=True, check=True).stdout.splitlines()
    expected = [
        'Short 1|Long 9007199254740993|Float 0.1|Boolean true|String é"\t|BigDecimal 27.100|BigDecimal -1.28|'
        "1969-12-31T00:00:00Z|1969-12-31T23:59:59.999Z|1970-01-01T12:30:00Z|00ff|",
        "Short 2|Long -1|Float 3.0|Boolean false|String |BigDecimal 0.000|BigDecimal 123456789012345678901234567890|"
        "2024-02-29T00:00:00Z|2024-01-02T03:04:05Z|1970-01-01T00:00:00Z||",
        "Short 3|" + "null|" * 10,
    ]
    assert [line.decode() for line in lines[::2]] == [*expected, *expected, "Short 1|1969-12-31T00:00:00Z|"]

    theirs = broker.new_topic()
    broker.produce(theirs, [*lines[1:6:2], *(message.value() for message in messages[3:])])
    run(
        lambda sink: KafkaRead(f"kafka://{broker.address}/{theirs}", batched=True, sink=sink),
        lambda rejects: PostgresWrite(db.url, "t", rejects=rejects),
    )
    assert db.types() == db.types("s") | {"price": "numeric"}
    assert db.texts("t", "id") == [
        text for (text,) in db.rows("SELECT s::text FROM s, (VALUES (1), (2)) v ORDER BY id")
    ]


def test_value_that_connect_would_bend_is_a_reject_unless_the_user_chooses(broker, topic, url, db):
    db.run("CREATE TABLE s (ratio float8, price numeric, at timestamp)")
    db.run("INSERT INTO s VALUES ('NaN', 1, NULL), (1, 'NaN', NULL), (1, 1, 'infinity')")
    db.run("INSERT INTO s VALUES (1, 1, '1969-12-31 23:59:59.999999')")
    summary, rejects = publish_table(db, url, 4, envelope=True)
    assert (counts(summary), [reject["column"] for reject in rejects]) == ((4, 0, 4, 0), ["ratio", "price", "at", "at"])
    assert "--time_precision" in rejects[3]["reason"]
    for precision in ("milliseconds", "microseconds"):
        publish_table(db, url, 3, envelope=True, time_precision=precision)
    assert [(each["schema"]["fields"][2]["name"], each["payload"]["at"]) for each in values_in(broker, topic)] == [
        ("org.apache.kafka.connect.data.Timestamp", -1),
        ("io.debezium.time.MicroTimestamp", -1),
    ]


def test_message_too_large_for_the_client_or_the_topic_is_a_reject(broker):
    topic = broker.new_topic(max_message_bytes=5000)
    rows = [{"n": n, "note": "x" * {7: 6000, 9: 1_100_000}.get(n, 500)} for n in range(30)]
    summary, rejects = publish(f"kafka://{broker.address}/{topic}?compression.type=none", rows, 2)
    assert (counts(summary), sorted(reject["record"]["n"] for reject in rejects)) == ((30, 28, 2, 0), [7, 9])
    assert [value["n"] for value in values_in(broker, topic)] == [n for n in range(30) if n not in (7, 9)]


def test_messages_that_the_broker_does_not_confirm_fail_the_load(broker):
    compacted = broker.new_topic(cleanup_policy="compact")  # It refuses messages without a key.
    summary, _ = publish(f"kafka://{broker.address}/{compacted}", [{"n": 1}], raise_on_refusal=False)
    assert (summary["written"], summary["in_doubt"]) == (0, 1)
    assert compacted in summary["error"]


def test_sasl_over_tls_works_both_ways_and_no_message_shows_the_password(broker, topic, monkeypatch):
    monkeypatch.setenv("RIGHT", "s3cret")
    monkeypatch.setenv("WRONG", "hunter2")
    url, trust = f"kafka://shop@{broker.addresses['SECURE']}/{topic}", {"ssl.ca.location": broker.certificate}
    publish(url, [{"n": 1}], password="env:RIGHT", kafka_settings=trust)
    ((batch, _),) = KafkaRead(url, password="env:RIGHT", kafka_settings=trust).batches()
    assert batch["n"].to_pylist() == [1]
    for settings, password, cause in [
        (trust, "env:WRONG", "Authentication failed"),
        ({}, "env:RIGHT", "verify failed"),
    ]:
        with pytest.raises(LoadError, match=cause) as failure:
            KafkaWrite(url, password=password, kafka_settings=settings).new_load().check()
        assert "hunter2" not in str(failure.value)
        assert "s3cret" not in str(failure.value)


def test_size_limit_that_is_no_number_is_named():
    with pytest.raises(UsageError, match="number of bytes, not '5MB'"):
        KafkaWrite(f"kafka://127.0.0.1:{free_port()}/orders?message.max.bytes=5MB").new_load().check()


def test_broker_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(topics, "FIRST_CONTACT_SECONDS", 0.2)
    with pytest.raises(LoadError, match="Connection refused"):
        KafkaWrite(f"kafka://127.0.0.1:{free_port()}/orders").new_load().check()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("kafka://shop:pass/word@host/orders", "Percent-encode"),
        ("kafka://host:9092", "topic's name"),
        ("kafka://host/orders?acks=0", "depend on the Kafka setting acks"),
        ("kafka://host/orders?sasl.password=hunter2", "env:NAME"),
    ],
)
def test_wrong_address_is_refused_at_once(url, message):
    with pytest.raises(UsageError, match=message):
        KafkaWrite(url)
