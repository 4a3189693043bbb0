"""Time the main job beside its peers, on one private server: `python -m benchmarks.csv_to_pg`."""

import argparse
import os
import random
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

from benchmarks.orders import COLUMNS, write_orders
from connectors.postgres.local import LocalServer, find_programs

CREATE = f"CREATE TABLE orders ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})"
_TABLES = ["append", "small", "upsert", "upsert-shuffled", "tenfold"]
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
            seconds, megabytes = _time(self.command)
            if self.rows is not None:
                found = connection.execute(f"SELECT count(*) FROM {self.table}").fetchall()[0][0]
                assert found == self.rows, f"{self.name} left {found:,} rows instead of {self.rows:,}"
        self.seconds.append(seconds)
        self.peak_megabytes = max(self.peak_megabytes, megabytes)
        print(f"{self.name}: {seconds:.2f} s, {megabytes:.0f} MB", file=sys.stderr)


def _time(command: Sequence[str]) -> tuple[float, float]:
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


def beamload(path: Path, url: str, *options: str) -> list[str]:
    arguments = ["--runner=DirectRunner", f"--input={path}", f"--output={url}", "--table=orders", *options]
    return [sys.executable, "-m", "pipelines.csv_to_pg", *arguments]


def psql(url: str, *statements: str) -> list[str]:
    return [str(find_programs() / "psql"), "-X", "-vON_ERROR_STOP=1", url, *(f"-c{each}" for each in statements)]


def compare(cases: Sequence[Case], url: str, repeats: int, *, baselines: int = 1) -> None:
    """Cases take turns, so that a slow spell of the machine hits them alike. The first ones are the baselines."""
    for _ in range(repeats):
        for case in cases:
            case.run(url)
    print_table(cases, cases[:baselines])


def print_table(cases: Sequence[Case], baselines: Sequence[Case]) -> None:
    print("| Case | Seconds | Range | Peak MB |" + "".join(f" Speed against {each.name} |" for each in baselines))
    print("|---|" + "--:|" * (3 + len(baselines)))
    for case in cases:
        ratios = "".join(f" {baseline.median / case.median:.2f} |" for baseline in baselines)
        spread = f"{min(case.seconds):.1f} to {max(case.seconds):.1f}"
        print(f"| {case.name} | {case.median:.2f} | {spread} | {case.peak_megabytes:.0f} |{ratios}")
    print(flush=True)


def append_cases(orders: Path, url: str, rows: int) -> list[Case]:
    peer = [sys.executable, "-m", "benchmarks.peers"]
    return [
        Case("`psql \\copy`", psql(url, f"\\copy orders FROM '{orders}' CSV HEADER"), rows, CREATE),
        Case("dlt", [*peer, "dlt", str(orders), url], rows, table="dlt.orders"),
        Case("pyarrow + ADBC script", [*peer, "adbc", str(orders), url], rows, CREATE),
        Case("Beamload, new table", beamload(orders, url), rows),
        Case("Beamload, existing table", beamload(orders, url), rows, CREATE),
        Case("Beamload, existing table, `--commit=chunk`", beamload(orders, url, "--commit=chunk"), rows, CREATE),
    ]


def small_cases(orders: Path, url: str) -> list[Case]:
    small = orders.with_name("small.csv")
    write_orders(small, 1000)
    return [
        Case("`import apache_beam`", [sys.executable, "-c", "import apache_beam"], None),
        Case("Beamload, 1,000 rows", beamload(small, url), 1000),
    ]


def upsert_cases(orders: Path, url: str, rows: int, *, shuffled: bool) -> list[Case]:
    """A fifth as many rows go into the full table, which has half of their keys."""
    changes = orders.with_name("changes.csv")
    write_orders(changes, rows // 5, id_step=10)
    if shuffled:
        header, *lines = changes.read_bytes().splitlines(keepends=True)
        random.Random(0).shuffle(lines)
        changes.write_bytes(b"".join([header, *lines]))
    copy = f"COPY orders FROM '{orders}' CSV HEADER FREEZE"
    fill = f"{CREATE}; {copy}; ALTER TABLE orders ADD PRIMARY KEY (order_id); ANALYZE orders"
    updates = ", ".join(f"{name} = excluded.{name}" for name in list(COLUMNS)[1:])
    by_hand = psql(
        url,
        "CREATE TEMPORARY TABLE changes (LIKE orders)",
        f"\\copy changes FROM '{changes}' CSV HEADER",
        f"INSERT INTO orders TABLE changes ON CONFLICT (order_id) DO UPDATE SET {updates}",
    )
    return [
        Case("`\\copy` and `ON CONFLICT`", by_hand, rows + rows // 10, fill),
        Case("Beamload, `--mode=upsert`", beamload(changes, url, "--mode=upsert"), rows + rows // 10, fill),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(_TABLES)} (default: all)")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows, repeats, wanted = options.rows, options.repeats, options.tables or _TABLES
    with workbench() as (folder, url):
        orders = folder / "orders.csv"
        write_orders(orders, rows)
        if "append" in wanted:
            compare(append_cases(orders, url, rows), url, repeats, baselines=2)
        if "small" in wanted:
            compare(small_cases(orders, url), url, 2 * repeats)
        if "upsert" in wanted:
            compare(upsert_cases(orders, url, rows, shuffled=False), url, repeats)
        if "upsert-shuffled" in wanted:
            compare(upsert_cases(orders, url, rows, shuffled=True), url, repeats)
        if "tenfold" in wanted:
            write_orders(orders, 10 * rows)
            compare(append_cases(orders, url, 10 * rows)[3:5], url, 1, baselines=0)


if __name__ == "__main__":
    main()
