"""Hit loads with randomly timed faults, and check that no row is lost or doubled: `python -m benchmarks.soak`.

Each round starts the real command, strikes once, and compares the table with what the exit status says. It then runs
the load again if it has to, with the same file or a changed one, and expects the exact rows and no staging table.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.harness import beamload, private_server
from connectors.postgres.local import LocalServer

_OLD_ROWS = 10  # In the table beforehand, with negative IDs.
_HANG_SECONDS = 100
_SESSIONS = "FROM pg_stat_activity WHERE application_name ~ '^beamload'"
_ROUTES = {
    "new table": [],
    "append": [],
    "append with an ID": ["--load_id=soak"],
    "replace": ["--mode=replace"],
    "upsert": ["--mode=upsert"],
    "chunk": ["--commit=chunk"],
}
_FAULTS = ["kill -9", "SIGTERM", "Ctrl-C", "lost connections", "restart", "crash", "file grows"]


@dataclass(frozen=True)
class Contents:
    old: int
    new: int
    distinct: int
    wrong: int  # Rows whose note is not the one that the file has for their ID.


class Soak:
    def __init__(self, server: LocalServer, url: str, folder: Path, rows: int) -> None:
        self._server, self._url, self._path, self._rows = server, url, folder / "orders.csv", rows
        self._environment = os.environ | {"XDG_CACHE_HOME": str(folder), "XDG_STATE_HOME": str(folder)}
        self._working_seconds = dict.fromkeys(_ROUTES, 0.7)

    def round(self, chance: random.Random) -> tuple[str, str, str]:
        """The route, the fault and how the load ended."""
        route, fault = chance.choice(list(_ROUTES)), chance.choice(_FAULTS)
        self._reset(route)
        before, job = self._contents(), self._start(route)
        if fault in _FAULTS[:3] and chance.random() < 0.1:
            time.sleep(chance.random())  # While Python starts.
        else:
            self._wait_until(lambda: self._query(f"SELECT {_SESSIONS}") or job.poll() is not None)
            time.sleep(chance.uniform(0, self._working_seconds[route]))
        if job.poll() is None:
            self._strike(fault, job)
        else:
            fault = "too late"
            self._working_seconds[route] *= 0.8
        self._working_seconds[route] *= 1.03  # So that the moments keep reaching to a load's very end.
        output = job.communicate(timeout=_HANG_SECONDS)[0]
        self._wait_until(lambda: not self._query(f"SELECT {_SESSIONS}"))

        found, status = self._contents(), job.returncode
        context = f"{route}, {fault}: exit status {status}, {found}\n{output}"
        done = found == self._loaded(route, self._rows) or (fault == "file grows" and found == self._loaded(route))
        partly = route == "chunk" and found and (found.old, found.new, found.wrong) == (_OLD_ROWS, found.distinct, 0)
        allowed = {0: done, 1: found == before}.get(status, done or found == before or partly)
        assert allowed, context
        assert status <= 1 or status == 3, context
        assert "Traceback" not in output or "KeyboardInterrupt" in output, context
        if not done:
            self._rerun(route, changed=route != "chunk" and chance.random() < 0.5, context=context)
        return route, fault, f"exit status {status}" if status >= 0 else "killed"

    def _rerun(self, route: str, *, changed: bool, context: str) -> None:
        if changed:
            self._write(self._rows // 2)
        elif route == "chunk":  # It resumes only the very file that it began.
            os.truncate(self._path, self._original.st_size)
            os.utime(self._path, ns=(self._original.st_atime_ns, self._original.st_mtime_ns))
        job = self._start(route)
        output = job.communicate(timeout=_HANG_SECONDS)[0]
        staging = self._query("SELECT tablename FROM pg_tables WHERE tablename ~ '^_beamload_staging'")
        found = (job.returncode, self._contents(), staging)
        assert found == (0, self._loaded(route), []), f"{context}\nThe rerun left {found}\n{output}"

    def _strike(self, fault: str, job: subprocess.Popen[str]) -> None:
        match fault:
            case "kill -9" | "SIGTERM" | "Ctrl-C":
                job.send_signal({"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM}.get(fault, signal.SIGINT))
            case "lost connections":
                self._query(f"SELECT pg_terminate_backend(pid) {_SESSIONS}")
            case "restart" | "crash":
                self._server.stop("fast" if fault == "restart" else "immediate")
                self._server.start()
            case _:
                with self._path.open("a") as file:
                    file.write(_line(self._rows))

    def _reset(self, route: str) -> None:
        self._write(self._rows)
        self._original = self._path.stat()
        key = "PRIMARY KEY" if route == "upsert" else ""
        fill = f"INSERT INTO orders SELECT generate_series(-{_OLD_ROWS}, -1)"
        create = f"CREATE TABLE orders (id bigint {key}, note text); {fill}"
        self._query(f"DROP TABLE IF EXISTS orders; {'' if route == 'new table' else create}")

    def _write(self, rows: int) -> None:
        self._path.write_text("id,note\n" + "".join(map(_line, range(rows))))

    def _start(self, route: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            beamload(self._path, self._url, *_ROUTES[route]),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self._environment,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        )

    def _loaded(self, route: str, rows: int | None = None) -> Contents:
        """By default with the rows that the file has now."""
        rows = self._path.read_bytes().count(b"\n") - 1 if rows is None else rows
        return Contents(0 if route in ("new table", "replace") else _OLD_ROWS, rows, rows, 0)

    def _contents(self) -> Contents | None:
        if not self._query("SELECT FROM pg_tables WHERE tablename = 'orders'"):
            return None
        query = """SELECT count(*) FILTER (WHERE id < 0), count(*) FILTER (WHERE id >= 0),
            count(DISTINCT id) FILTER (WHERE id >= 0),
            count(*) FILTER (WHERE id >= 0 AND note IS DISTINCT FROM rpad(id::text, 200, 'x')) FROM orders"""
        return Contents(*self._query(query)[0])

    def _query(self, query: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self._url, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def _wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _HANG_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "Something hangs."
            time.sleep(0.05)


def _line(number: int) -> str:
    return f"{number},{number:x<200}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="that must strike a running load")
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, struck = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder, private_server(Path(folder)) as (server, url):
        soak = Soak(server, url, Path(folder), options.rows)
        while struck.total() < options.faults:
            route, fault, ending = soak.round(chance)
            print(f"{route}, {fault}: {ending}", file=sys.stderr)
            struck[f"{fault}: {ending}"] += fault != "too late"
    print(*(f"{count:4} {outcome}" for outcome, count in sorted(struck.items()) if count), sep="\n")
    print(f"{struck.total()} faults, and no row lost or doubled.")


if __name__ == "__main__":
    main()
