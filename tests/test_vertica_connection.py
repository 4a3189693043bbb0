"""Reaching Vertica, and what happens when it fails."""

import ipaddress
import ssl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import vertica_python
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from connectors import VerticaCopyWrite, retries
from connectors.vertica import staging
from connectors.vertica.server import Server
from proxy import Proxy
from support import counts, free_port, numbered_csv, run_command, write
from table_sinks import Job
from transforms import LoadError, UsageError
from vertica_stand_in import StandIn


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={path}")
    now, address = datetime.now(UTC), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([address]), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return write(path, certificate.public_bytes(pem) + private)


def test_defaults_and_the_url_give_way_to_names():
    assert str(Server.at(None, None, user="me")) == "me@localhost:5433/vdb"
    server = Server.at("vertica://me:p%40ss@db:1/shop?backup_server_node=a,[::1]:2", None, host="other", port=None)
    assert (str(server), server.with_password()["password"]) == ("me@other:1/shop", "p@ss")
    assert (server.parameters["backup_server_node"], "p@ss" in repr(server)) == ([("a", 5433), ("::1", 2)], False)


@pytest.mark.parametrize("url", ["me:se@cret@db/x", "me:se/cret@db/x", "me:se#cret@db", "me:cret@db/x?ssl=1"])
def test_malformed_url_is_refused_without_being_shown(url):
    with pytest.raises(UsageError, match="Vertica URL") as refusal:
        VerticaCopyWrite(f"vertica://{url}", "t")
    assert "cret" not in str(refusal.value)


def test_address_by_names_with_a_password_by_reference(stand_in, monkeypatch):
    stand_in.server.password = "right"
    address = {"host": "127.0.0.1", "port": stand_in.port, "user": "dbadmin", "schema": stand_in.schema}

    def load(**options):
        job = Job(VerticaCopyWrite(table="t", **address | {"password": "env:SECRET"} | options), "a\n1\n")
        job.publish(job.stage())

    monkeypatch.setenv("SECRET", "wrong")
    with pytest.raises(LoadError, match=r"Cannot connect to Vertica as dbadmin@127.*Invalid username or password"):
        load()
    monkeypatch.setenv("SECRET", "right")
    with pytest.raises(LoadError, match='Database "other" does not exist'):
        load(database="other")
    with pytest.raises(LoadError, match="There is no schema other"):
        load(schema="other")
    load()
    assert stand_in.rows() == [(1,)]


def test_backup_node_takes_over(stand_in):
    nodes = [f"127.0.0.1:{stand_in.port}"]
    with Proxy(stand_in.port, stay_down=True, **stand_in.staging) as first:
        content = "--\n".join(numbered_csv(1, start) for start in range(3))
        stand_in.load(content, port=first.port, backup_server_node=nodes, connection_load_balance=True)
    assert (first.cut.is_set(), stand_in.rows("id")) == (True, [(0,), (1,), (2,)])
    with pytest.raises(LoadError, match="Cannot connect"):
        stand_in.load(content, port=free_port())


def test_tls_is_verified_against_the_named_certificate(stand_in):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed("server.pem"))
    context.load_verify_locations(self_signed("client.pem"))
    context.verify_mode = ssl.CERT_REQUIRED
    with StandIn(stand_in.server.postgres_url, tls=context) as secure:
        options = {"port": secure.port, "tlsmode": None, "tls_certfile": "client.pem", "tls_keyfile": "client.pem"}
        stand_in.load("a\n1\n", tls_cafile="server.pem", **options)
        with pytest.raises(LoadError, match="certificate verify failed"):
            stand_in.load("a\n2\n", tls_cafile=self_signed("other.pem"), **options)
    with pytest.raises(LoadError, match="disabled on the server"):
        stand_in.load("a\n3\n", tlsmode="require")
    assert stand_in.rows() == [(1,)]


@pytest.mark.parametrize(
    ("statement", "state"),
    [("^COPY", "53000"), ("^COPY", "55V03"), ("^INSERT", "40V01"), ("^DELETE", "57V04"), ("^LOCK", "V1001")],
)
def test_temporary_failure_is_retried(stand_in, statement, state):
    stand_in.load("a\n1\n")
    stand_in.server.fail(statement, state)
    assert counts(stand_in.load("a\n2\n", mode="replace")[0]) == (1, 1, 0, 0)
    assert (stand_in.rows(), stand_in.tables()) == ([(2,)], ["t"])


@pytest.mark.parametrize(
    ("mode", "statement", "state", "message"),
    [
        ("replace", "^LOCK", "55V03", "holds a lock"),
        ("replace", '_loads" FROM', "42501", "Vertica refused"),
        ("drop_insert", "RENAME", "42501", "Vertica refused"),
    ],
)
def test_lasting_failure_leaves_the_table_and_does_not_use_up_the_id(stand_in, mode, statement, state, message):
    stand_in.load("a\n1\n")
    stand_in.server.fail(statement, state, times=2 if state == "55V03" else 1)
    with pytest.raises(LoadError, match=f"Nothing was loaded.*{message}"):
        stand_in.load("a\n2\n", mode=mode, load_id="x")
    assert (stand_in.rows(), stand_in.tables()) == ([(1,)], ["t"])
    stand_in.load("a\n2\n", mode=mode, load_id="x")
    assert stand_in.rows() == [(2,)]


@pytest.mark.parametrize("mode", ["replace", "drop_insert"])
def test_connection_cut_after_any_statement_that_commits_applies_the_load_once(stand_in, mode, monkeypatch):
    monkeypatch.setattr(retries.tenacity, "wait_random_exponential", lambda **_: retries.tenacity.wait_none())
    stand_in.load("a\n-1\n")
    moments = [(b"CREATE TABLE", 0), (b"CREATE TABLE", 1), *((stand_in.staging["trigger"], n) for n in range(3))]
    moments += [(b"c\0\0\0\4", 0), (b"INSERT INTO" if mode == "replace" else b"RENAME TO", 0)]
    for number, (trigger, skip) in enumerate(moments):
        with Proxy(stand_in.port, trigger, skip=skip, deliver=True) as proxy:
            summary, _ = stand_in.load(f"a\n{number}\n", mode=mode, port=proxy.port)
        assert (proxy.cut.is_set(), counts(summary)) == (True, (1, 1, 0, 0))
        assert (stand_in.rows(), stand_in.tables()) == ([(number,)], ["t"])


def test_row_that_is_neither_accepted_nor_rejected_stops_the_load(stand_in):
    stand_in.server.before("GET_NUM", lambda session: setattr(session, "accepted", 1))
    with pytest.raises(LoadError, match="2 rows were sent, but Vertica accepted 1 and rejected 0"):
        stand_in.load("a\n1\n2\n")


def test_write_timeout_sends_a_stalled_copy_again(stand_in):
    stand_in.server.before("^COPY", lambda _: time.sleep(1))
    stand_in.load("a\n1\n", write_timeout=0.3)
    assert (stand_in.rows(), sum("_1, _beamload_piece" in each for each in stand_in.server.log) > 1) == ([(1,)], True)


def test_writer_frozen_in_a_transaction_does_not_block_the_clean_up(stand_in):
    job = stand_in.job("a\n1\n")
    outputs = job.stage()
    frozen = vertica_python.connect(dsn=stand_in.url, tlsmode="disable", session_label=f"beamload {job.load.run.id}")
    frozen.cursor().execute(f"LOCK TABLE {stand_in.schema}.{stand_in.tables()[0]} IN INSERT MODE")
    assert (job.publish(outputs)["written"], stand_in.tables()) == (1, ["t"])
    frozen.close_socket()


def test_later_load_drops_staging_only_once_its_lease_has_run_out(vertica, monkeypatch):
    killed = vertica.job("a\n1\n")
    outputs = killed.stage()
    vertica.load("a\n2\n")
    assert len(vertica.tables()) == 2
    monkeypatch.setattr(staging, "LEASE_SECONDS", 0)
    vertica.load("a\n3\n")
    assert "outlived its lease" in killed.publish(outputs)["error"]
    assert (vertica.rows(), vertica.tables()) == ([(2,), (3,)], ["t"])


def test_command_previews_and_loads_and_keeps_the_password_to_itself(stand_in):
    stand_in.server.password = "s3@cret"
    url = stand_in.url.replace("@", ":s3%40cret@")
    arguments = [f"--input={write('in.csv', numbered_csv(2))}", f"--output={url}", f"--table={stand_in.schema}.t"]
    preview = run_command(*arguments, "--preview", module="load")
    assert ('"note" VARCHAR(128)' in preview.stdout, stand_in.tables()) == (True, [])
    options = ["--compress=gzip", "--column_options={id: {value_type: string}}", "--report=report.json"]
    done = run_command(*arguments, *options, module="load")
    assert (done.returncode, stand_in.rows("id")) == (0, [("0",), ("1",)])
    assert "cret" not in done.output + Path("report.json").read_text()
    assert run_command(*arguments, "--commit=chunk", module="load").returncode == 2
