"""Requests, failures and streams, against the stand-in."""

import itertools
import ssl
import time

import apache_beam as beam
import pytest
import trustme
from apache_beam.transforms.periodicsequence import PeriodicImpulse

from connectors.opentsdb import OpenTsdbWrite
from opentsdb_stand_in import StandIn
from opentsdb_support import WIDE, T, point, put, wide_csv, wide_series
from pipelines.report import total
from support import TWICE, collect, counts, free_port, pipeline
from transforms import Rejects

CHUNKED = {"tsd.http.request.enable_chunked": "true", "tsd.http.request.max_chunk": "30000"}


def assert_loads_whole(tsd, rows=5000, **options):
    summary, _ = put(tsd, wide_csv(rows), **WIDE, **options)
    assert (counts(summary), summary["error"]) == ((rows, rows, 0, 0), None)
    assert (tsd.read("a"), tsd.read("b")) == wide_series(rows)
    return summary


@pytest.mark.parametrize("answer", ["details", "summary", "none"])
def test_temporary_failures_are_retried_with_the_same_bytes(answer):
    with StandIn(
        ["storage", "throttle", "timeout", 503, "drop", "drop after"][: 6 if answer == "details" else 3]
    ) as tsd:
        assert_loads_whole(tsd, 10, answer=answer)
    assert len({each.body for each in tsd.puts}) == 1 < len(tsd.puts)


def test_silence_is_a_timeout():
    with StandIn(["silence"]) as tsd:
        assert_loads_whole(tsd, 10, sync_timeout=0.25, timeout=0.25)
    assert [each.query for each in tsd.puts] == ["details&sync&sync_timeout=250"] * 2


@pytest.mark.parametrize("answer", ["details", "summary", "none"])
def test_refused_point_rejects_its_row_even_beside_a_timeout(answer):
    with StandIn(["timeout"]) as tsd:
        tsd.unknown_metrics.add("b")
        summary, (reject,) = put(tsd, f"at,host,a,b\n{T},x,1,\n{T},y,1,2\n{T},z,1,\n", answer=answer, **WIDE)
    assert (counts(summary), summary["in_doubt"], len(tsd.read("a"))) == ((3, 2, 1, 0), 1, 3)
    assert (reject["source"], reject["line"]) == ("in.csv", 3)
    assert reject["reason"].startswith('OpenTSDB refused the point of "b": Unknown metric. Create it')


def test_failure_that_lasts_ends_the_load_with_true_counts():
    with StandIn(itertools.chain([None], itertools.repeat("storage"))) as tsd:
        summary, _ = put(tsd, wide_csv(100), batch_size=20, in_flight=1, retry_seconds=0.2, **WIDE)
    assert (counts(summary), summary["in_doubt"]) == ((100, 10, 0, 0), 10)
    assert summary["error"] == "OpenTSDB confirmed only 10 of 20 points: Storage exception: region moved."


def test_answers_that_confirm_nothing():
    with StandIn([200, 204]) as tsd:
        summary, _ = put(tsd, [point()])
        assert (summary["written"], summary["error"][-18:]) == (0, "Check the address.")
        assert "gave no counts" in put(tsd, [point()])[0]["notes"][0]
        assert "Endpoint not found" in put(f"{tsd.url}/wrong", [point()])[0]["error"]
        assert "has queued it" in put(tsd, [point()], sync=False)[0]["notes"][0]
        assert tsd.puts[-1].query == "details"
    summary, _ = put(f"opentsdb://127.0.0.1:{free_port()}", [point()])
    assert (counts(summary), "in_doubt" in summary, "refused" in summary["error"]) == ((1, 0, 0, 0), False, True)


@pytest.mark.parametrize(
    ("server", "options", "least", "most"),
    [
        ({}, {}, 7000, 8192),
        ({}, {"gzip": False}, 7000, 8192),
        ({"settings": CHUNKED}, {}, 20_000, 30_000),
        ({"settings": CHUNKED, "shows_settings": False}, {}, 7000, 8192),
        ({}, {"request_bytes": 50_000}, 3000, 8192),
        ({"settings": CHUNKED}, {"request_bytes": 50_000}, 10_000, 30_000),
        ({"faults": [413]}, {"in_flight": 1}, 3000, 8192),
    ],
)
def test_requests_are_as_large_as_the_server_takes(server, options, least, most):
    with StandIn(**server) as tsd:
        assert_loads_whole(tsd, **options)
    assert least < max(len(each.body) for each in tsd.puts) <= most


@pytest.mark.parametrize("size", [1, 5])
def test_batch_size_caps_a_request_and_connections_stay_open(size):
    with StandIn() as tsd:
        assert_loads_whole(tsd, 20, batch_size=size, in_flight=2)
    assert max(len(each.points) for each in tsd.puts) == min(size, 4)
    assert len({each.port for each in tsd.puts}) <= 2


def test_requests_overlap():
    with StandIn() as tsd:
        tsd.delay = 1
        assert_loads_whole(tsd, 10, batch_size=2)
    assert tsd.puts[9].at - tsd.puts[0].at < 1


def test_bundle_that_runs_twice_changes_nothing():
    with StandIn() as tsd:
        assert_loads_whole(tsd, 100, flags=[TWICE])
    assert len(tsd.puts) > 1


def test_tls_and_credentials(monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path("client.pem")
    monkeypatch.setenv("SECRET", "s3cret")
    files = {"verify": "ca.pem", "client_certificate": "client.pem"}
    with StandIn(tls=context, authorization="Basic bWU6czNjcmV0") as tsd:
        url = tsd.url.replace("https://", "opentsdb+https://me@")
        assert "not trusted" in put(url, [point()], password="env:SECRET")[0]["error"]
        assert "answered 401" in put(url, [point()], **files)[0]["error"]
        assert put(url, [point()], password="env:SECRET", **files)[0]["written"] == 1
        tsd.authorization = "Bearer s3cret"
        assert put(tsd, [point()], bearer="env:SECRET", **files)[0]["written"] == 1


def stream(tsd, points, seconds=1, **options):
    """An input that Beam takes for endless, with a bundle each second."""
    with pipeline(workers=1) as p:
        now = time.time()
        ticks = p | PeriodicImpulse(now, now + seconds - 0.5, 1)
        result = ticks | beam.FlatMap(points) | OpenTsdbWrite(tsd.url, **options)
        assert not result.summary.is_bounded
        return collect(result.summary), collect(result.rejects)


def test_flush_interval_holds_on_a_stream_that_goes_quiet():
    def three_then_quiet(_):
        yield from (point(n, time.monotonic()) for n in range(3))
        time.sleep(3)  # The bundle stays open.
        yield point(3, time.monotonic())

    with StandIn() as tsd:
        stream(tsd, three_then_quiet, flush_interval=0.5)
    first, last = tsd.puts
    assert len(first.points) == 3
    assert first.points[0]["value"] + 0.5 <= first.at < last.points[0]["value"] - 1


def test_full_batch_does_not_wait_for_the_interval():
    def three_then_quiet(_):
        yield from (point(n) for n in range(3))
        time.sleep(1.5)
        yield point(3, time.monotonic())

    with StandIn() as tsd:
        stream(tsd, three_then_quiet, flush_interval=600, batch_size=2)
    assert tsd.puts[0].at < tsd.puts[1].points[1]["value"]


def test_stream_sets_bad_rows_aside_like_the_bolt():
    with StandIn(["storage"]) as tsd:
        summaries, rejects = stream(tsd, lambda at: [point(int(at) - T), point(value="x")], 2, rejects=Rejects("100%"))
    # On a busy machine both ticks share a bundle.
    assert (counts(total(summaries)), len(rejects)) == ((4, 2, 2, 0), 2)


def test_batch_fails_as_a_whole_like_the_trident_state():
    with StandIn() as tsd:
        with pytest.raises(Exception, match="rejects passed the limit of 0"):
            stream(tsd, lambda _: [point(), point(1, "x")])
        assert tsd.puts == []
        tsd.unknown_metrics.add("new")
        with pytest.raises(Exception, match="rejects passed the limit of 0"):
            stream(tsd, lambda _: [point(), point(metric="new")])
