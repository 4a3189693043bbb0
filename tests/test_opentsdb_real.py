"""Writing to a real OpenTSDB, and reading back."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest
import requests

from opentsdb_server import INSTALLED, OpenTsdb
from opentsdb_stand_in import StandIn
from opentsdb_support import MS, WIDE, T, point, put, wide_csv, wide_series
from support import counts, run_command, run_page, saved_rejects, write

pytestmark = [
    pytest.mark.skipif(not INSTALLED and "CI" not in os.environ, reason="run scripts/setup-opentsdb first"),
    pytest.mark.xdist_group("opentsdb"),
]
FAULTS = ["storage", "throttle", "timeout", 503, "drop", "drop after", "silence"]


@pytest.fixture(scope="module")
def tsd(tmp_path_factory):
    with OpenTsdb(tmp_path_factory.mktemp("opentsdb")) as server:
        yield server


def test_a_million_points_read_back_exactly_after_failures(tsd):
    faults = itertools.chain.from_iterable([fault, *[None] * 15] for fault in FAULTS * 6)
    with StandIn(faults, upstream=tsd.url) as flaky:
        summary, _ = put(flaky, wide_csv(500_000, 100), integers="b", sync_timeout=5, timeout=2, **WIDE)
    assert (counts(summary), summary["error"]) == ((500_000, 500_000, 0, 0), None)
    assert (summary["notes"], flaky.injected) == (["Points written: 1,000,000."], FAULTS * 6)
    assert (tsd.read("a"), tsd.read("b")) == wide_series(500_000, 100)


def test_extreme_values_and_repeats_read_back(tsd):
    floats, whole = [0.1, 5, 1e300, 5e-324, -0.0, 16777217.0], [2**63 - 1, -(2**63), 0]
    rows = [point(n, value, "floats", city="Zürich") for n, value in enumerate(floats)]
    rows += [point(0, value, "whole") | {"timestamp": MS + n} for n, value in enumerate(whole)]
    rows.append(point(0, 7, "whole"))
    for _ in range(2):
        assert counts(put(tsd, rows, integers="whole")[0]) == (10, 9, 1, 0)
    assert repr(tsd.read("floats")) == repr({("city=Zürich",): {MS + 1000 * n: float(v) for n, v in enumerate(floats)}})
    assert tsd.read("whole") == {("host=x",): {MS + n: value for n, value in enumerate(whole)}}


def test_tuned_server_takes_large_requests_and_its_refusals_have_lines(tsd):
    put(tsd, [point(metric="known.a")])
    url = tsd.start_daemon({"tsd.http.request.enable_chunked": "true", "tsd.http.request.max_chunk": 40_000})
    known = WIDE | {"metrics": "a", "metric_prefix": "known."}
    for size in (None, 200_000):
        assert counts(put(url, wide_csv(20_000), request_bytes=size, **known)[0]) == (20_000, 20_000, 0, 0)
    assert tsd.read("known.a") == wide_series(20_000)[0] | {("host=x",): {MS: 1}}
    write("in.csv", f"metric,timestamp,value,tags\nknown.a,{T},1,host=x\nunknown,{T},1,host=x\n")
    arguments = ["--input=in.csv", f"--output={url.replace('http', 'opentsdb')}", "--rejects=bad", "--report=report"]
    done = run_command(*arguments, module="load")
    assert (done.returncode, counts(json.loads(Path("report").read_text()))) == (3, (2, 1, 1, 0))
    assert [(each["line"], "Unknown metric" in each["reason"]) for each in saved_rejects("bad")] == [(3, True)]


def test_stock_server_gets_smaller_requests_than_were_asked_for(tsd):
    summary, _ = put(tsd, wide_csv(2000), request_bytes=100_000, metric_prefix="stock.", **WIDE)
    assert (summary["written"], tsd.read("stock.a")) == (2000, wide_series(2000)[0])


def test_stand_in_answers_as_the_real_server_does(tsd):
    def answers(url):
        bad = [point(host="a b"), point(value=2**63), point() | {"tags": {}}, point(-T)]
        cases = [("details", [point(), *bad]), ("summary&sync&sync_timeout=9000", [point()]), ("", [point()])]
        for query, points in [*cases, ("", bad), ("details", [point()] * 200)]:
            reply = requests.post(f"{url}/api/put?{query}", json=points, timeout=60)
            found = reply.json() if reply.text.startswith("{") else {"chunked": "Chunked request" in reply.text}
            named = [each["datapoint"] for each in found.pop("errors", [])]
            yield reply.status_code, found.pop("error", {}).get("message"), found, named

    with StandIn() as stand_in:
        assert list(answers(stand_in.url)) == list(answers(tsd.url))


def test_examples_of_the_docs_run(tsd):
    write("readings.csv", "taken_at,room,temperature,humidity\n2024-01-02T03:04:05Z,attic,21.5,40\n")
    run_page("opentsdb.md", {"opentsdb://host:4242": tsd.url.replace("http", "opentsdb")})
    assert tsd.read("humidity") == {("room=attic",): {1704164645000: 40}}


def test_servers_listen_on_loopback_only(tsd):
    sockets = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout.splitlines()
    own = [line.split()[4] for line in sockets if any(f"pid={each.pid}," in line for each in tsd.processes)]
    assert len(own) >= 4
    assert [address for address in own if "127.0.0.1" not in address] == []
