"""Web JSON into SQLite, beside dbfetch's method: an ORM insert and a commit for each row.

Run it as `python -m benchmarks.fetch`. Each case is a whole process, against a server on loopback.
"""

import argparse
import json
import random
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from contextlib import chdir, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import module, timed

_LOCATIONS, _DELAY_SECONDS = 50, 0.2
_MODEL = """
tablename: air
options: {delete_undef: true}
transformations:
  data: [Requester.format_flatten]
  updated: [Requester.format_date]
fields:
  location: {type: int, primary_key: true}
  updated: {type: datetime, primary_key: true}
  station: {type: string, sz: 32}
  data_pm25: {type: float}
  data_humidity: {type: float}
  data_aqi: {type: int}
"""


class _Feeds(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(_DELAY_SECONDS * (self.path == "/1"))
        body = Path(f"{self.path[1:]}.json").read_bytes()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


def write_feed(records: int) -> None:
    chance = random.Random(0)
    with open(f"{records}.json", "w") as file:
        for number in range(records):
            updated = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(1_600_000_000 + 60 * number))
            data = {"pm25": round(chance.uniform(0, 80), 1), "humidity": chance.uniform(20, 90), "aqi": number % 200}
            record = {"updated": updated, "station": f"Station {number % 50}", "status": "ok", "data": data}
            file.write(("," if number else "[") + json.dumps(record))
        file.write("]")


def fetch(name: str, urls: list[str]) -> list[str]:
    sections = "".join(f"[air-location-{number}]\nurl = {url}\n" for number, url in enumerate(urls))
    ids = ",".join(map(str, range(len(urls))))
    Path(f"{name}.ini").write_text(f"[air]\nconnection = sqlite:///air.db\nlocations = {ids}\n{sections}")
    return module("pipelines.fetch", "-c", f"{name}.ini", "-m", ".")


def measure(command: list[str], rows: int) -> tuple[float, float]:
    Path("air.db").unlink(missing_ok=True)
    result = timed(command)
    if rows:
        with closing(sqlite3.connect("air.db")) as database:
            assert database.execute("SELECT count(*) FROM air").fetchone() == (rows,), command
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--part", type=int, default=4000, help="how many records dbfetch's method is timed on")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    records, part = options.records, options.part
    peer = [sys.executable, str(Path(__file__).with_name("fetch_peers.py"))]
    with tempfile.TemporaryDirectory() as folder, chdir(folder), _Server(("127.0.0.1", 0), _Feeds) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        Path("air.yml").write_text(_MODEL)
        for size in (1, 2, part, records, 10 * records):
            write_feed(size)
        load = module("pipelines.load", "--output=sqlite:///air.db", "--table=air")
        cases = {
            "start": ([*peer, "orm", f"{url}2"], 2),
            "part": ([*peer, "orm", f"{url}{part}"], part),
            "`pipelines.fetch`": (fetch("one", [f"{url}{records}"]), records),
            "`pipelines.load`, types inferred": ([*load, f"--input={url}{records}"], records),
            "Python, batches": ([*peer, "batches", f"{url}{records}"], records),
            "Python, dicts": ([*peer, "dicts", f"{url}{records}"], records),
            "`pipelines.fetch`, 50 locations that take 200 ms": (fetch("many", [f"{url}1"] * _LOCATIONS), _LOCATIONS),
            "`import apache_beam`": ([sys.executable, "-c", "import apache_beam"], 0),
        }
        turns = [{name: measure(*case) for name, case in cases.items()} for _ in range(options.repeats)]
        tenfold = measure(fetch("tenfold", [f"{url}{10 * records}"]), 10 * records)
        server.shutdown()
    seconds = {name: statistics.median(turn[name][0] for turn in turns) for name in cases}
    start = seconds.pop("start")
    baseline = start + (seconds.pop("part") - start) * records / part
    print("| Case | Seconds | Peak MB | Speed against dbfetch's method |\n|---|--:|--:|--:|")
    print(f"| dbfetch's method, scaled from {part:,} records | {baseline:.0f} | | 1 |")
    for name, median in seconds.items():
        ratio = f"{baseline / median:.0f}" if cases[name][1] == records else ""
        print(f"| {name} | {median:.2f} | {max(turn[name][1] for turn in turns):.0f} | {ratio} |")
    print(f"| `pipelines.fetch`, ten times the records | {tenfold[0]:.1f} | {tenfold[1]:.0f} | |")


if __name__ == "__main__":
    main()
