"""What the benchmarks share: a private server, and timing whole processes in turns."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from connectors.postgres.local import LocalServer, find_programs

_RESET = "DROP TABLE IF EXISTS orders; DROP SCHEMA IF EXISTS dlt CASCADE"


@dataclass
class Case:
    name: str
    command: Sequence[str]
    rows: int | None  # What `table` must hold afterwards.
    setup: str = ""
    table: str = "orders"
    seconds: list[float] = field(default_factory=list)
    peak_megabytes: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self, url: str) -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"{_RESET}; {self.setup}")
            connection.execute("CHECKPOINT")
            seconds, megabytes = timed(self.command)
            if self.rows is not None:
                found = connection.execute(f"SELECT count(*) FROM {self.table}").fetchall()[0][0]
                assert found == self.rows, f"{self.name} left {found:,} rows instead of {self.rows:,}"
        self.seconds.append(seconds)
        self.peak_megabytes = max(self.peak_megabytes, megabytes)
        print(f"{self.name}: {seconds:.2f} s, {megabytes:.0f} MB", file=sys.stderr)


def timed(command: Sequence[str]) -> tuple[float, float]:
    """Whole-process seconds and peak megabytes. A small launcher keeps this process's memory out of the peak."""
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-c", launcher, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes * 1024 / 1e6


@contextmanager
def workbench() -> Iterator[tuple[Path, str]]:
    """A scratch folder, and the URL of a private server."""
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder, private_server(Path(folder)) as (_, url):
        yield Path(folder), url


@contextmanager
def private_server(folder: Path) -> Iterator[tuple[LocalServer, str]]:
    """It has stock settings, and listens on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.chmod(folder, 0o755)
    server = LocalServer(folder / "server", {"listen_addresses": "127.0.0.1", "port": port})
    server.start()
    try:
        yield server, f"postgresql://postgres@127.0.0.1:{port}/postgres"
    finally:
        server.stop("immediate")


def module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", name, *arguments]


def beamload(path: Path, url: str, *options: str) -> list[str]:
    return module("pipelines.csv_to_pg", f"--input={path}", f"--output={url}", "--table=orders", *options)


def template(name: str, path: Path, url: str, *options: str) -> list[str]:
    return module("pipelines.run", name, f"--input={path}", f"--output={url}", "--table=orders", *options)


def psql(url: str, *statements: str) -> list[str]:
    return [str(find_programs() / "psql"), "-X", "-vON_ERROR_STOP=1", url, *(f"-c{each}" for each in statements)]


def take_turns(cases: Sequence[Case], url: str, repeats: int) -> None:
    """So that a slow spell of the machine hits them alike."""
    for _ in range(repeats):
        for case in cases:
            case.run(url)


def compare(cases: Sequence[Case], url: str, repeats: int, *, baselines: int = 1) -> None:
    """The first cases are the baselines."""
    take_turns(cases, url, repeats)
    print_table(cases, cases[:baselines])


def print_table(cases: Sequence[Case], baselines: Sequence[Case]) -> None:
    print("| Case | Seconds | Range | Peak MB |" + "".join(f" Speed against {each.name} |" for each in baselines))
    print("|---|" + "--:|" * (3 + len(baselines)))
    for case in cases:
        ratios = "".join(f" {baseline.median / case.median:.2f} |" for baseline in baselines)
        spread = f"{min(case.seconds):.1f} to {max(case.seconds):.1f}"
        print(f"| {case.name} | {case.median:.2f} | {spread} | {case.peak_megabytes:.0f} |{ratios}")
    print(flush=True)
