"""Loading a real broker's topics into PostgreSQL, each message once."""

import glob
import json
import os
import random
import subprocess
import threading
import time
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition

from connectors import KafkaRead, KafkaWrite, PostgresWrite
from connectors.kafka import consuming
from kafka_support import following, on_kafka, read_all, run, values_in, wait_until
from support import TWICE, collect, command, counts, run_command, saved_rejects
from transforms import FlattenRecords, LoadError

pytestmark = on_kafka


def numbered(*span):
    return [b'{"id": %d}' % n for n in range(*span)]


def load(db, url, limit=0, *flags, read=None, to=None, **options):
    return run(
        lambda sink: KafkaRead(url, sink=sink, **{"batched": True} | (read or {})),
        lambda rejects: PostgresWrite(to or db.url, "t", rejects=rejects, raise_on_refusal=False, **options),
        limit,
        *flags,
    )


def ids(db):
    return [n for (n,) in db.rows("SELECT id FROM t ORDER BY id")]


def ledger(db):
    return db.rows("SELECT last_offset, offsets FROM _beamload_offsets ORDER BY stream, last_offset")


def test_each_run_loads_what_is_new_even_if_its_bundles_run_twice(broker, db, commit, monkeypatch):
    monkeypatch.setattr(consuming, "PART_MESSAGES", 20)
    topic = broker.new_topic(2)
    url = f"kafka://{broker.address}/{topic}"
    broker.produce(topic, numbered(50), partition=0)
    assert load(db, url, commit=commit)[0]["created"] == {"id": "bigint"}
    broker.produce(topic, numbered(50, 60), partition=0)
    broker.produce(topic, numbered(60, 90), partition=1)
    assert counts(load(db, url, 0, TWICE, commit=commit)[0]) == (40, 40, 0, 0)
    assert (ids(db), ledger(db)) == (list(range(90)), [(59, None), (29, None)])
    assert db.value("SELECT obj_description('_beamload_offsets'::regclass)") == "Kept by Beamload, format 1"


def test_unreadable_messages_are_rejects_and_the_partition_goes_on(broker, topic, url, db, commit):
    db.run("CREATE TABLE t (id integer CHECK (id <> 13))")
    bad = {
        b"not json": "not a JSON object",
        b'{"id": 1': "ends too soon",
        b'{"id": "\xff"}': "not UTF-8",
        b"\0\0\0\0\7avro": "schema registry",
        b"": "not a JSON object",
        b'[{"id": 7}, {"id": 8}]': "not a JSON object",
        b'{"id": "x"}': "not an integer",
        b'{"id": 13}': "check constraint",
        b'{"id": 9, "stray": 1}': "no such column",
        json.dumps({f"k{n}": n for n in range(2000)}).encode(): "different fields",
        b'{"id":' + b"[" * 5000 + b"]" * 5000 + b"}": "",
    }
    broker.produce(topic, [*bad, None, b'{"id": 1, "stray": null}'])
    if commit == "atomic":
        assert "limit is 0" in load(db, url)[0]["error"]
    summary, rejects = load(db, url, "100%", commit=commit)
    assert (counts(summary), ids(db), ledger(db)) == ((13, 1, 11, 1), [1], [(12, None)])
    assert [(each["source"], each["line"]) for each in rejects] == [(f"{topic} partition 0", n) for n in range(11)]
    assert [
        each["reason"] for each, part in zip(rejects, bad.values(), strict=True) if part not in each["reason"]
    ] == []
    assert rejects[0]["record"] == "not json"


@pytest.mark.parametrize("then", ["atomic", "chunk"])
def test_load_that_stopped_partway_is_finished_in_either_style(broker, topic, url, db, then):
    db.run("CREATE TABLE t (id integer)")
    broker.produce(topic, [*numbered(100), b"bad", *numbered(100, 110)])
    assert load(db, url, commit="chunk")[0]["error"]
    assert 0 < len(ids(db)) <= 100
    assert len(load(db, url, 1, commit=then)[1]) == 1
    assert (ids(db), ledger(db)) == (list(range(110)), [(110, None)])


def test_two_loads_at_once_leave_each_message_once(broker, topic, url, db, commit):
    db.run("CREATE TABLE t (id integer)")
    broker.produce(topic, numbered(5))
    overtake = lambda: load(db, url, commit=commit)  # noqa: E731
    with pytest.MonkeyPatch.context() as patch:
        read = consuming._Reader.read

        def read_after_the_other(reader, part):
            patch.undo()
            other = threading.Thread(target=overtake)
            other.start()
            other.join()
            return read(reader, part)

        patch.setattr(consuming._Reader, "read", read_after_the_other)
        summary, _ = load(db, url, commit=commit)
    assert ids(db) == list(range(5))
    assert commit == "chunk" or "Another load has loaded some of these messages" in summary["error"]


def test_aborted_and_open_transactions_stay_out(broker, topic, url, db):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": topic, "log_level": 0})
    producer.init_transactions()
    for value, end in zip(numbered(3), [producer.commit_transaction, producer.abort_transaction, list], strict=True):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        end()
    load(db, url)
    assert ids(db) == [0]
    producer.commit_transaction()
    wait_until(lambda: load(db, url)[0]["read"])
    assert ids(db) == [0, 2]


def test_deleted_messages_are_told_and_a_new_topic_or_a_replace_starts_over(broker, topic, url, db):
    admin = broker.admin()
    broker.produce(topic, numbered(2))
    load(db, url)
    broker.produce(topic, numbered(2, 6))
    for done in admin.delete_records([TopicPartition(topic, 0, 4)]).values():
        done.result()
    assert load(db, url)[0]["notes"] == [f"Kafka deleted offsets 2 to 3 of {topic} partition 0 before they were read."]
    load(db, url, mode="replace")
    assert ids(db) == [4, 5]
    admin.delete_topics([topic])[topic].result()
    broker.produce(broker.new_topic(name=topic), numbered(9, 10))
    load(db, url)
    assert ids(db) == [4, 5, 9]


def test_upsert_keeps_the_order_across_schemas_and_takes_keys_and_defaults(broker, topic, url, db):
    def enveloped(payload, *more):
        fields = [{"field": "n", "type": "int32"}, *more]
        return json.dumps({"payload": payload, "schema": {"type": "struct", "fields": fields}}).encode()

    size = {"field": "size", "type": "string", "optional": True, "default": "M"}
    messages = [enveloped({"n": 1}), b'{"n": 2}', enveloped({"n": 3, "box": {"w": 1}}, size), enveloped({"n": 4})]
    broker.produce(topic, [*messages, enveloped({"n": None}), enveloped({"n": 2**31})], key=b"k")
    db.run("CREATE TABLE t (id text PRIMARY KEY, n bigint, size text, box_w integer)")
    _, rejects = load(db, url, 2, mode="upsert", read={"key_column": "id", "flatten": FlattenRecords()})
    assert db.rows("SELECT id, n FROM t") == [("k", 4)]
    assert [(each["line"], each["column"]) for each in rejects] == [(4, "n"), (5, "n")]
    rows = [batch.to_pylist()[0] for batch, _ in list(KafkaRead(url).batches())[:3]]
    assert (rows[2]["n"], rows[2]["size"]) == (3, "M")


def test_absent_field_does_not_hide_a_nested_one_that_flattens_alike(broker, topic, url):
    schema = {"type": "struct", "fields": [{"field": "box_w", "type": "int32", "optional": True}]}
    broker.produce(topic, [json.dumps({"schema": schema, "payload": {"box": {"w": 1}}}).encode()])
    assert read_all(KafkaRead(url, flatten=FlattenRecords())) == [{"box_w": 1}]


def test_dicts_need_no_sink_and_a_follower_remembers_its_place(broker, topic, url):
    broker.produce(topic, [b'{"id": 0, "price": 1.10, "box": {"w": 1}}'])
    first = {"id": 0, "price": Decimal("1.10"), "box": {"w": 1}}
    assert read_all(KafkaRead(url)) == [first]
    seen = []
    with following(lambda p: seen.append(collect(p | KafkaRead(url, follow=True, poll_seconds=0.05)))):
        wait_until(lambda: seen and seen[0])
        broker.produce(topic, numbered(1, 2))
        wait_until(lambda: len(seen[0]) > 1)
    assert seen[0] == [first, {"id": 1}]


def test_other_sinks_resume_from_a_folder(broker, topic, url):
    copy = broker.new_topic()
    for start in (0, 2):
        broker.produce(topic, numbered(start, start + 2))
        run(
            lambda sink: KafkaRead(url, batched=True, positions="state", sink=sink),
            lambda rejects: KafkaWrite(f"kafka://{broker.address}/{copy}", rejects=rejects),
        )
    assert values_in(broker, copy) == [{"id": n} for n in range(4)]


def test_missing_topic_is_named_and_not_created(broker, monkeypatch):
    monkeypatch.setattr("connectors.kafka.topic.FIRST_CONTACT_SECONDS", 1)
    with pytest.raises(LoadError, match="has no topic absent"):
        list(KafkaRead(f"kafka://{broker.address}/absent").batches())
    assert "absent" not in broker.admin().list_topics(timeout=60).topics


def test_follower_that_is_told_to_end_reports_its_rejects(broker, topic, url, db):
    db.run("CREATE TABLE t (id integer)")
    broker.produce(topic, [b"bad", None, b'{"id": "x"}', *numbered(2)])
    arguments = command(f"--input={url}", f"--output={db.url}", "--table=t", "--follow", module="load")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as job:
        try:
            wait_until(lambda: ids(db) == [0, 1])
        finally:
            job.terminate()
        output = job.stdout.read()
    assert (job.returncode, ledger(db)) == (0, [(4, None)])
    assert "5 read, 2 written, 2 rejected, 1 skipped" in output
    assert sum(len(saved_rejects(path)) for path in glob.glob(output.split()[-1])) == 2


def test_killing_a_follower_at_random_leaves_each_message_once(broker, db):
    topic, chance, done, sent = broker.new_topic(3), random.Random(0), threading.Event(), []
    db.run("CREATE TABLE t (id integer)")

    def keep_producing():
        producer = Producer({"bootstrap.servers": broker.address, "enable.idempotence": True, "log_level": 0})
        while not done.wait(0.02):
            for n in range(len(sent), len(sent) + 100):
                producer.produce(topic, b'{"id": %d}' % n if n % 997 else b"bad %d" % n, partition=n % 3)
                sent.append(n)
            producer.flush()

    producing = threading.Thread(target=keep_producing)
    producing.start()
    arguments = [f"--input=kafka://{broker.address}/{topic}", f"--output={db.url}", "--table=t", "--rejects=bad.jsonl"]
    try:
        for _ in range(int(os.environ.get("BEAMLOAD_TEST_KILLS", 5))):
            before = db.value("SELECT count(*) FROM t")
            job = subprocess.Popen(command(*arguments, "--follow", "--poll_seconds=0.01", module="load"))
            try:
                wait_until(lambda: job.poll() is not None or db.value("SELECT count(*) FROM t") > before)  # noqa: B023
                time.sleep(chance.random() ** 2 * 0.5)
                assert job.poll() is None
            finally:
                job.kill()
                job.wait()
    finally:
        done.set()
        producing.join()
    assert run_command(*arguments, "--max_rejects=100%", module="load").returncode == 0
    assert ids(db) == [n for n in sent if n % 997]
    saved = {each["record"] for path in Path().glob("bad.jsonl*") for each in saved_rejects(path)}
    assert saved == {f"bad {n}" for n in sent if not n % 997}
