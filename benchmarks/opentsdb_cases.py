"""One timed run for `benchmarks.opentsdb`: `CASE FILE URL POINTS_A_REQUEST`. Its seconds go beside the file."""

import gzip
import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import requests

from connectors import CsvRead
from connectors.opentsdb import OpenTsdbWrite
from pipelines.runner import Runner

METRICS = ["cpu", "load", "memory", "requests"]
TAGS = ["host", "zone"]
PUT = "/api/put?details&sync&sync_timeout=30000"


def parse(line: str) -> dict[str, Any]:
    at, host, zone, cpu, load, memory, count = line.split(",")
    values = {"cpu": float(cpu), "load": float(load), "memory": int(memory), "requests": int(count)}
    return {"at": int(at), "host": host, "zone": zone, **values}


def points_of(row: dict[str, Any]) -> list[dict[str, Any]]:
    tags = {"host": row["host"], "zone": row["zone"]}
    return [{"metric": metric, "timestamp": row["at"], "value": row[metric], "tags": tags} for metric in METRICS]


class PostJson(beam.DoFn):
    """What one would write by hand. It checks nothing, retries nothing and does not compress."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size = url, size

    def start_bundle(self) -> None:
        self._session = requests.Session()
        self._points: list[dict[str, Any]] = []

    def process(self, row: Any) -> None:
        self._points += points_of(row)
        if len(self._points) >= self._size:
            self.finish_bundle()

    def finish_bundle(self) -> None:
        if self._points:
            self._session.post(self._url + PUT, json.dumps(self._points), timeout=60).raise_for_status()
            self._points = []


def replay(path: str, url: str, size: int) -> Callable[[], object]:
    rows = Path(path).read_text().splitlines()[1:]
    step, local = size // len(METRICS), threading.local()
    batches = ([p for line in rows[n : n + step] for p in points_of(parse(line))] for n in range(0, len(rows), step))
    bodies = [gzip.compress(json.dumps(batch, separators=(",", ":")).encode(), 6) for batch in batches]

    def post(body: bytes) -> None:
        local.session = getattr(local, "session", None) or requests.Session()
        reply = local.session.post(url + PUT, body, headers={"Content-Encoding": "gzip"}, timeout=60)
        assert reply.status_code == 200, reply.text
        assert not reply.json()["failed"]

    return lambda: list(ThreadPoolExecutor(32).map(post, bodies))


def in_beam(case: str, path: str, url: str, size: int) -> None:
    runner = Runner("DirectRunner", [])
    pipeline = runner.pipeline()
    write = partial(OpenTsdbWrite, url, integers=["memory", "requests"])
    wide = write(timestamp="at", metrics=METRICS, tags=TAGS)
    if case == "batches":
        pipeline | CsvRead(path, batched=True, sink=wide) | wide
    else:
        rows = pipeline | beam.io.ReadFromText(path, skip_header_lines=1) | beam.Map(parse)
        if case == "points":
            rows | beam.FlatMap(points_of) | write()
        else:
            rows | {"dofn": beam.ParDo(PostJson(url, size)), "rows": wide, "function": write(points_of)}[case]
    runner.run(pipeline, verbose=False)


def main() -> None:
    case, path, url, size = sys.argv[1:]
    work = replay(path, url, int(size)) if case == "replay" else partial(in_beam, case, path, url, int(size))
    started = time.perf_counter()
    work()
    Path(path).with_suffix(".seconds").write_text(str(time.perf_counter() - started))


if __name__ == "__main__":
    main()
