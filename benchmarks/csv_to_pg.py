"""Time the main job beside its peers, on one private server: `python -m benchmarks.csv_to_pg`."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.harness import Case, beamload, compare, module, psql, workbench
from benchmarks.orders import CREATE, write_orders

_TABLES = ["append", "small", "tenfold"]


def append_cases(orders: Path, url: str, rows: int) -> list[Case]:
    return [
        Case("`psql \\copy`", psql(url, f"\\copy orders FROM '{orders}' CSV HEADER"), rows, CREATE),
        Case("dlt", module("benchmarks.peers", "dlt", str(orders), url), rows, table="dlt.orders"),
        Case("pyarrow + ADBC script", module("benchmarks.peers", "adbc", str(orders), url), rows, CREATE),
        Case("Beamload, new table", beamload(orders, url), rows),
        Case("Beamload, existing table", beamload(orders, url), rows, CREATE),
        Case("Beamload, existing table, `--commit=chunk`", beamload(orders, url, "--commit=chunk"), rows, CREATE),
    ]


def server_limit(orders: Path, url: str, rows: int) -> Case:
    """The rows in binary form, which the server reads from two files on two connections. No client does any work."""
    halves = [orders.with_name(f"half-{half}.bin") for half in (0, 1)]
    fill = [CREATE.replace("TABLE", "TEMPORARY TABLE"), f"COPY orders FROM '{orders}' CSV HEADER"]
    saves = [f"\\copy (SELECT * FROM orders WHERE order_id % 2 = {n}) TO '{halves[n]}' BINARY" for n in (0, 1)]
    subprocess.run(psql(url, *fill, *saves), check=True, capture_output=True)
    copies = [shlex.join(psql(url, f"COPY orders FROM '{path}' BINARY")) for path in halves]
    return Case("The server alone", ["sh", "-c", " & ".join([*copies, "wait"])], rows, CREATE)


def small_cases(orders: Path, url: str) -> list[Case]:
    small = orders.with_name("small.csv")
    write_orders(small, 1000)
    return [
        Case("`import apache_beam`", [sys.executable, "-c", "import apache_beam"], None),
        Case("Beamload, 1,000 rows", beamload(small, url), 1000),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(_TABLES)} (default: all)")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG or PNG file in which to draw the first table")
    options = parser.parse_args()
    rows, repeats, wanted = options.rows, options.repeats, options.tables or _TABLES
    with workbench() as (folder, url):
        orders = folder / "orders.csv"
        write_orders(orders, rows)
        if "append" in wanted:
            cases = [*append_cases(orders, url, rows), server_limit(orders, url, rows)]
            compare(cases, url, repeats, baselines=2)
            if options.chart:
                title = f"{rows:,} rows of CSV ({orders.stat().st_size / 1e6:.0f} MB) into PostgreSQL"
                draw(cases, title, options.chart)
        if "small" in wanted:
            compare(small_cases(orders, url), url, 2 * repeats)
        if "tenfold" in wanted:
            write_orders(orders, 10 * rows)
            compare(append_cases(orders, url, 10 * rows)[3:5], url, 1, baselines=0)


if __name__ == "__main__":
    main()
