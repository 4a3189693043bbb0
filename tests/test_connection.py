"""Hosts, TLS and passwords."""

import datetime
import os
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.transforms.display import DisplayData
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from connectors import PostgresWrite
from support import ROOT, Database, command, free_port, load_csv, pipeline, start_server, write
from transforms import LoadError, UsageError

PASSWORD = "s3cret-word"


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    day = datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    (folder / "server.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "server.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "server.key").chmod(0o600)


@pytest.fixture(scope="module")
def guarded_server(server_folder):
    """It lets the role `loader` in only over TLS, and with its password."""
    server = start_server(server_folder / "guarded")
    write_certificate(server.data)
    for name in ("server.crt", "server.key"):
        server.give(server.data / name)
    (server.data / "pg_hba.conf").write_text("host all postgres all trust\nhostssl all loader all scram-sha-256\n")
    with Database(server.port, "postgres") as db:
        db.run(f"CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON SCHEMA public TO loader")
        db.run("ALTER SYSTEM SET ssl = on")
    server.stop()
    server.start()
    yield server
    server.stop("immediate")


@pytest.fixture
def guarded(guarded_server):
    with Database(guarded_server.port, "postgres") as db:
        db.run("DROP TABLE IF EXISTS t")
        yield db


def test_second_host_verified_tls_and_pgpass(guarded, guarded_server):
    Path(write("pgpass", f"localhost:{guarded.port}:*:loader:{PASSWORD}\n")).chmod(0o600)
    hosts = f"localhost:{free_port()},localhost:{guarded.port}"
    url = f"postgresql://loader@{hosts}/postgres?target_session_attrs=read-write&sslrootcert={guarded_server.data}/server.crt"
    load_csv(guarded, "a\n1\n", url=f"{url}&sslmode=verify-full")
    assert guarded.rows() == [(1,)]
    for refused in (f"{url}&sslmode=disable", f"{url.replace('localhost', '127.0.0.1')}&sslmode=verify-full"):
        with pytest.raises(LoadError, match="Cannot connect"):
            load_csv(guarded, url=refused)


class ShelfSecret(beam.Secret):
    def get_secret_bytes(self):
        return os.environ["SHOP_PASSWORD"].encode()


@pytest.mark.parametrize("reference", ["env:SHOP_PASSWORD", "file:password.txt", ShelfSecret()])
def test_password_by_reference_stays_out_of_the_pipeline(guarded, monkeypatch, reference):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    write("password.txt", PASSWORD + "\n")
    load_csv(guarded, "a\n1\n", url=guarded.url_for("loader"), password=reference)
    assert guarded.rows() == [(1,)]


def test_password_is_not_displayed():
    sink = PostgresWrite(f"postgresql://me:{PASSWORD}@db/shop", "t")
    pipeline() | beam.Create([]) | sink
    shown = {item.key: item.value for item in DisplayData.create_from(sink).items}
    assert (shown["server"], shown["table"]) == ("host=db dbname=shop user=me", "t")
    assert PASSWORD not in str(shown)


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{PASSWORD}%zz@db/x",
        f"postgresql://me:a@{PASSWORD}@db/x",
        f"postgresql://me:{PASSWORD}/a@db/x",
        f"mysql://me:{PASSWORD}@db",
    ],
)
def test_malformed_url_is_not_repeated(url):
    with pytest.raises(UsageError, match="malformed") as caught:
        PostgresWrite(url, "t")
    assert PASSWORD not in str(caught.value)


def test_literal_password_is_not_a_reference():
    with pytest.raises(UsageError, match="env:NAME"):
        PostgresWrite("", "t", password=PASSWORD)


@pytest.mark.parametrize(
    ("module", "options", "variables"),
    [
        ("csv_to_pg", ["--output=postgresql://loader:{password}@{host}/postgres"], {}),
        ("json_to_pg", ["--output={url}?password={password}&sslpassword={password}"], {}),
        ("load", ["--output=host=127.0.0.1 port={port} user=loader dbname=postgres password={password}"], {}),
        ("load", ["--output={url}", "--password=env:SHOP_PASSWORD"], {"SHOP_PASSWORD": PASSWORD}),
        ("json_to_pg", ["--output={url}", "--password=file:password.txt"], {}),
        ("csv_to_pg", ["--output={url}"], {"PGPASSWORD": PASSWORD}),
        ("csv_to_pg", ["--output={url}"], {"PGPASSFILE": "passwords"}),
        ("load", ["--output={url}?service=shop"], {"PGSERVICEFILE": "services"}),
    ],
    ids=["URL", "URL's query", "connection string", "env:", "file:", "PGPASSWORD", "password file", "service file"],
)
def test_launchers_keep_a_password_out_of_all_that_they_write(guarded, module, options, variables):
    write("password.txt", PASSWORD)
    write("services", f"[shop]\npassword={PASSWORD}\n")
    Path(write("passwords", f"*:*:*:loader:{PASSWORD}\n")).chmod(0o600)
    source = write("t.jsonl", '{"a": 1}\n{\n') if module == "json_to_pg" else write("t.csv", "a,b\n1,2\n3\n")
    places = {"password": PASSWORD, "url": guarded.url_for("loader"), "host": f"127.0.0.1:{guarded.port}"}
    arguments = [each.format(port=guarded.port, **places) for each in options]
    arguments += [f"--input={source}", "--max_rejects=1", "--rejects=bad.jsonl", "--report=report.json", "--verbose"]
    spy = [sys.executable, ROOT / "tests/spy.py", f"pipelines.{module}"]
    done = subprocess.run([*spy, *arguments], capture_output=True, env=os.environ | variables)
    assert (done.returncode, len(guarded.rows())) == (0, 1), done.stderr
    graph, *saved = (Path(name).read_bytes() for name in ("pipeline.bin", "report.json", "bad.jsonl"))
    assert b"loader" in graph.partition(b"PostgresTable")[2]  # The search does see inside the pickles.
    records = str(guarded.rows("SELECT each::text FROM _beamload_loads each")).encode()
    assert PASSWORD.encode() not in b"".join([done.stdout, done.stderr, graph, *saved, records])


def test_launcher_that_fails_keeps_a_password_to_itself(guarded):
    arguments = [f"--input={write('t.csv', 'a')}", "--report=report.json", "--verbose"]
    right, wrong = (f"--output={guarded.url_for(f'loader:{PASSWORD}{end}')}" for end in ("", "x"))
    for options, status, message in [
        ([wrong], 1, 'password authentication failed for user "loader"'),
        ([right, "--runner=FlinkRunner", "--flink_master=localhost:1"], 2, "--password=env:NAME"),
        ([f"--output={guarded.url}", f"--password={PASSWORD}"], 2, "env:NAME or file:PATH"),
        ([right.replace("--output", "--outptu")], 2, "Did you mean --output?"),
    ]:
        done = subprocess.run(command(*arguments, *options), capture_output=True, text=True)
        assert (done.returncode, message in done.stderr) == (status, True), done.stderr
        assert PASSWORD not in done.stdout + done.stderr + Path("report.json").read_text()
