"""Time OpenTsdbWrite beside a replay and a plain DoFn: `python -m benchmarks.opentsdb`."""

import argparse
import json
import re
import socketserver
import statistics
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import timed
from tests.opentsdb_server import OpenTsdb

_HOSTS = 100
_METRICS = 4
_FIRST_SECOND = 1_700_000_000
_TABLES = ["real", "discard", "discard-large", "interfaces", "sizes"]
_CHUNKED = {"tsd.http.request.enable_chunked": "true", "tsd.http.request.max_chunk": str(1 << 20)}
_NAMES = {
    "replay": "Replay of ready-made requests",
    "dofn": "DoFn with `json.dumps`",
    "batches": "Beamload, `CsvRead` batches",
    "command": "Beamload, whole command",
    "rows": "Beamload, a dict for each row",
    "points": "Beamload, a dict for each point",
    "function": "Beamload, a mapper function",
}


def write_readings(path: Path, points: int, first_second: int = _FIRST_SECOND) -> int:
    """Every host reports every ten seconds. Returns the second after the last."""
    row, random = np.arange(points // _METRICS), np.random.default_rng(0)
    columns = {
        "at": first_second + row // _HOSTS * 10,
        "host": pa.array([f"web{n:03}" for n in range(_HOSTS)]).take(row % _HOSTS),
        "zone": pa.array(["east", "west", "north", "south"]).take(row % 4),
        "cpu": random.uniform(0, 100, len(row)).round(1),
        "load": random.exponential(2, len(row)).round(2),
        "memory": random.integers(1000, 64_000, len(row)),
        "requests": random.poisson(200, len(row)),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return first_second + (len(row) // _HOSTS + 1) * 10


class Discard(socketserver.StreamRequestHandler):
    """Answers 204 without looking at the body."""

    server: Any

    def _head(self) -> bytes:
        head = b""
        while (line := self.rfile.readline()).strip():
            head += line
        return head

    def handle(self) -> None:
        while head := self._head():
            if length := re.search(rb"(?i)content-length: (\d+)", head):
                self.rfile.read(int(length[1]))
                self.server.requests.append(int(length[1]))
                self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")
            else:
                body = json.dumps(self.server.settings).encode()
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@contextmanager
def discarding(settings: Mapping[str, str]) -> Iterator[Any]:
    socketserver.ThreadingTCPServer.request_queue_size = 128
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Discard) as server:
        vars(server).update(settings=settings, requests=[], url=f"http://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def run(case: str, path: Path, url: str, size: int = 1000) -> tuple[float, float]:
    """Seconds and peak megabytes. Only the whole command counts the start of Python."""
    command = ["benchmarks.opentsdb_cases", case, str(path), url, str(size)]
    if case == "command":
        command = ["pipelines.load", f"--input={path}", f"--output={url.replace('http', 'opentsdb')}", "--timestamp=at"]
        command += ["--metrics=cpu,load,memory,requests", "--tags=host,zone", "--integers=memory,requests"]
    seconds, megabytes = timed([sys.executable, "-m", *command])
    return seconds if case == "command" else float(path.with_suffix(".seconds").read_text()), megabytes


def report(title: str, points: int, runs: Mapping[str, list[tuple[float, float]]]) -> None:
    """The first case is the baseline."""
    print(f"{title}\n\n| Case | Seconds | Range | Points a second | Peak MB | Speed |\n|---|--:|--:|--:|--:|--:|")
    medians = {case: statistics.median(seconds for seconds, _ in its) for case, its in runs.items()}
    for case, median in medians.items():
        spread = f"{min(runs[case])[0]:.1f} to {max(runs[case])[0]:.1f}"
        rate = float(f"{points / median:.3g}")
        peak, speed = max(megabytes for _, megabytes in runs[case]), next(iter(medians.values())) / median
        print(f"| {_NAMES[case]} | {median:.2f} | {spread} | {rate:,.0f} | {peak:.0f} | {speed:.2f} |")
    print(flush=True)


def on_real_server(path: Path, points: int, repeats: int) -> None:
    runs: dict[str, list[tuple[float, float]]] = {"replay": [], "batches": [], "command": []}
    for repeat in range(repeats):
        # A new server each time, since the tests' small one stalls once it holds some six million points.
        with OpenTsdb(path.with_name(f"server-{repeat}"), flags=()) as server:
            second = write_readings(path, points)
            run("batches", path, server.url)  # Names get their IDs, and Java warms up.
            for case, times in runs.items():
                second = write_readings(path, points, second)
                times.append(run(case, path, server.url))
            found = sum(map(len, server.read("cpu").values()))
            assert found == points // _METRICS * (1 + len(runs)), found
    report(f"{points:,} points into a stock server", points, runs)


def on_discarding_server(path: Path, points: int, repeats: int, settings: Mapping[str, str], cases: list[str]) -> None:
    write_readings(path, points)
    runs: dict[str, list[tuple[float, float]]] = {case: [] for case in cases}
    with discarding(settings) as server:
        run("batches", path, server.url)
        size = points // len(server.requests)
        for case in cases * repeats:
            runs[case].append(run(case, path, server.url, size))
    report(f"{points:,} points into a server that discards them, {size:,} a request", points, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(_TABLES)} (default: all)")
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    points, repeats, wanted = options.points, options.repeats, options.tables or _TABLES
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder:
        path = Path(folder, "readings.csv")
        if "real" in wanted:
            on_real_server(path, points, repeats)
        if "discard" in wanted:
            on_discarding_server(path, 4 * points, repeats, {}, ["dofn", "batches"])
        if "discard-large" in wanted:
            on_discarding_server(path, 4 * points, repeats, _CHUNKED, ["dofn", "batches"])
        if "interfaces" in wanted:
            on_discarding_server(path, points, 1, {}, ["dofn", "batches", "rows", "points", "function"])
        for size in [1000, 4 * points, 40 * points] if "sizes" in wanted else []:
            on_discarding_server(path, size, 1, _CHUNKED, ["command"])


if __name__ == "__main__":
    main()
