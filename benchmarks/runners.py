"""Time Flink beside the local runner: `python -m benchmarks.runners`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import Case, compare, private_server, template
from benchmarks.orders import write_orders
from tests.flink_cluster import EMBEDDED, STANDING, Flink

_SMALL_ROWS = 1000


def flink_cases(orders: Path, url: str, rows: int, flink: Flink) -> list[Case]:
    standing = [*STANDING, "--sdk_worker_parallelism=2", "--flink_submit_uber_jar", f"--rejects={orders}.rejects"]
    return [
        Case(f"Local runner, {rows:,} rows", template("csv_to_pg", orders, url), rows),
        Case(f"Embedded Flink, {rows:,} rows", flink.inside(*template("csv_to_pg", orders, url, *EMBEDDED)), rows),
        Case(f"Standing Flink, {rows:,} rows", flink.inside(*template("csv_to_pg", orders, url, *standing)), rows),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, help="a folder that keeps the input files between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="beamload-") as scratch, private_server(Path(scratch)) as (server, _):
        inputs = {rows: (options.data or Path(scratch)) / f"orders-{rows}.csv" for rows in (_SMALL_ROWS, options.rows)}
        for rows, orders in inputs.items():
            if not orders.exists():
                write_orders(orders, rows)
        # By the server's socket, which Flink's namespace reaches too.
        with Flink(Path(scratch)) as flink:
            for rows, orders in inputs.items():
                compare(flink_cases(orders, server.url, rows, flink), server.url, options.repeats)


if __name__ == "__main__":
    main()
