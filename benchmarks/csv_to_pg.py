"""Time the main job beside its peers, on one private server: `python -m benchmarks.csv_to_pg`."""

import argparse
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

from benchmarks.orders import COLUMNS, write_orders
from connectors.postgres.local import LocalServer, find_programs

CREATE = f"CREATE TABLE orders ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})"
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
    """A scratch folder, and the URL of a server with stock settings on loopback."""
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        os.chmod(folder, 0o755)
        server = LocalServer(Path(folder, "server"), {"listen_addresses": "127.0.0.1", "port": port})
        server.start()
        try:
            yield Path(folder), f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            server.stop("immediate")


def beamload(path: Path, url: str, *options: str) -> list[str]:
    arguments = ["--runner=DirectRunner", f"--input={path}", f"--output={url}", "--table=orders", *options]
    return [sys.executable, "-m", "pipelines.csv_to_pg", *arguments]


def psql(url: str, *statements: str) -> list[str]:
    return [str(find_programs() / "psql"), "-X", "-vON_ERROR_STOP=1", url, *(f"-c{each}" for each in statements)]


def measure(cases: Sequence[Case], url: str, repeats: int) -> None:
    """Cases take turns, so that a slow spell of the machine hits them alike."""
    for _ in range(repeats):
        for case in cases:
            case.run(url)


def print_table(cases: Sequence[Case], baselines: Sequence[Case]) -> None:
    print("| Case | Seconds | Range | Peak MB |" + "".join(f" Speed against {each.name} |" for each in baselines))
    print("|---|" + "--:|" * (3 + len(baselines)))
    for case in cases:
        ratios = "".join(f" {baseline.median / case.median:.2f} |" for baseline in baselines)
        spread = f"{min(case.seconds):.1f} to {max(case.seconds):.1f}"
        print(f"| {case.name} | {case.median:.2f} | {spread} | {case.peak_megabytes:.0f} |{ratios}")
    print(flush=True)


def upsert_cases(orders: Path, url: str, rows: int) -> list[Case]:
    """A fifth as many rows go into the full table, which has half of their keys."""
    changes = orders.with_name("changes.csv")
    write_orders(changes, rows // 5, id_step=10)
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
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tenfold", action="store_true", help="also load ten times the rows, once")
    options = parser.parse_args()
    rows = options.rows
    with workbench() as (folder, url):
        orders, small = folder / "orders.csv", folder / "small.csv"
        write_orders(orders, rows)
        write_orders(small, 1000)
        peer = [sys.executable, "-m", "benchmarks.peers"]
        large = [
            Case("`psql \\copy`", psql(url, f"\\copy orders FROM '{orders}' CSV HEADER"), rows, CREATE),
            Case("dlt", [*peer, "dlt", str(orders), url], rows, table="dlt.orders"),
            Case("pyarrow + ADBC script", [*peer, "adbc", str(orders), url], rows, CREATE),
            Case("Beamload, new table", beamload(orders, url), rows),
            Case("Beamload, existing table", beamload(orders, url), rows, CREATE),
            Case("Beamload, existing table, `--commit=chunk`", beamload(orders, url, "--commit=chunk"), rows, CREATE),
        ]
        measure(large, url, options.repeats)
        print_table(large, large[:2])
        starts = [
            Case("`import apache_beam`", [sys.executable, "-c", "import apache_beam"], None),
            Case("Beamload, 1,000 rows", beamload(small, url), 1000),
        ]
        measure(starts, url, 2 * options.repeats)
        print_table(starts, starts[:1])
        upserts = upsert_cases(orders, url, rows)
        measure(upserts, url, options.repeats)
        print_table(upserts, upserts[:1])
        if options.tenfold:
            write_orders(orders, 10 * rows)
            tenfold = [
                Case(f"{case.name}, ten times the rows", case.command, 10 * rows, case.setup) for case in large[3:5]
            ]
            measure(tenfold, url, 1)
            print_table(tenfold, [])


if __name__ == "__main__":
    main()
