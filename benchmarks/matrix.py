"""Time other inputs and interfaces, each beside its obvious alternative: `python -m benchmarks.matrix`."""

import argparse
import gzip
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from benchmarks import shapes
from benchmarks.distance import far_away
from benchmarks.harness import Case, beamload, module, psql, take_turns, template, workbench
from benchmarks.orders import COLUMNS, CREATE, create_statement, write_orders
from benchmarks.sensor_logs import write_logs

_SMALL_ROWS = 1000
_FILES = 2000
_ROUND_TRIP = 0.02
_ANY_REJECTS = "--max_rejects=100%"
Comparison = list[Case]  # The alternative, and then Beamload's cases.


@dataclass
class Bench:
    folder: Path
    url: str
    rows: int
    stack: ExitStack

    def file(self, name: str, write: Callable[[Path], int | None]) -> tuple[Path, int]:
        """The path, and the number of good rows. A file that an earlier run left is used again."""
        path, count = self.folder / name, self.folder / f"{name}.rows"
        if not count.exists():
            count.write_text(str(write(path) or 0))
        return path, int(count.read_text())

    def orders_of(self, rows: int) -> Path:
        return self.file(f"orders-{rows}.csv", partial(write_orders, rows=rows))[0]

    @cached_property
    def orders(self) -> Path:
        return self.orders_of(self.rows)

    def shape(self, name: str, write: Callable[[Path, int], int], share: float = 1) -> tuple[Path, int]:
        return self.file(f"{self.rows}-{name}", lambda path: write(path, int(self.rows * share)))

    def copy(self, path: Path, rows: int, create: str = CREATE) -> Case:
        return Case("`psql \\copy`", psql(self.url, f"\\copy orders FROM '{path}' CSV HEADER"), rows, create)

    def load(self, name: str, path: Path, rows: int, create: str = CREATE, *options: str) -> Case:
        return Case(name, beamload(path, self.url, *options), rows, create)

    def both_tables(self, name: str, path: Path, rows: int, create: str = CREATE) -> list[Case]:
        return [self.load(name, path, rows, create), self.load(f"{name}, new table", path, rows, "")]

    def door(self, name: str, door: str, path: Path, rows: int, create: str = CREATE) -> Case:
        return Case(name, module("benchmarks.doors", door, str(path), self.url), rows, create)

    def template(self, name: str, job: str, path: Path, rows: int, create: str) -> Case:
        return Case(name, template(job, path, self.url), rows, create)


def doors(bench: Bench) -> Comparison:
    path, rows = bench.orders, bench.rows
    return [
        bench.copy(path, rows),
        bench.load("Orders, command line", path, rows),
        bench.door("Orders, batches", "batches", path, rows),
        bench.template("Orders, template", "csv_to_pg", path, rows, CREATE),
    ]


def dicts(bench: Bench) -> Comparison:
    path = bench.orders_of(rows := bench.rows * 3 // 10)
    return [
        bench.door("`executemany` DoFn", "executemany", path, rows),
        bench.door("Orders, dicts of typed values", "dicts", path, rows),
        bench.door("Orders, dicts of text", "text_dicts", path, rows),
    ]


def small(bench: Bench) -> Comparison:
    path = bench.orders_of(rows := _SMALL_ROWS)
    return [
        bench.door("`executemany` DoFn", "executemany", path, rows),
        bench.load("1,000 orders, command line", path, rows),
        bench.door("1,000 orders, batches", "batches", path, rows),
        bench.door("1,000 orders, dicts", "dicts", path, rows),
        bench.template("1,000 orders, template", "csv_to_pg", path, rows, CREATE),
    ]


def wide(bench: Bench) -> Comparison:
    loaded = *bench.shape("wide.csv", shapes.write_wide), create_statement(shapes.WIDE)
    return [bench.copy(*loaded), *bench.both_tables("300 columns", *loaded)]


def text(bench: Bench) -> Comparison:
    loaded = *bench.shape("articles.csv", shapes.write_articles), create_statement(shapes.ARTICLES)
    return [bench.copy(*loaded), *bench.both_tables("Long text of many lines", *loaded)]


def files(bench: Bench) -> Comparison:
    return _files(bench, "2,000 files", bench.rows)


def tiny_files(bench: Bench) -> Comparison:
    return _files(bench, "2,000 files of 100 rows", 100 * _FILES)


def _files(bench: Bench, name: str, rows: int) -> Comparison:
    folder, _ = bench.file(f"files-{rows}", lambda path: shapes.split(bench.orders, path, _FILES, rows))
    script = folder.with_suffix(".sql")
    script.write_text("".join(f"\\copy orders FROM '{path}' CSV HEADER\n" for path in sorted(folder.iterdir())))
    peer = Case("`psql \\copy` of each", [*psql(bench.url), "--single-transaction", f"-f{script}"], rows, CREATE)
    return [peer, *bench.both_tables(name, folder / "*.csv", rows)]


def gzipped(bench: Bench) -> Comparison:
    def compress(path: Path) -> None:
        with bench.orders.open("rb") as plain, gzip.open(path, "wb", 6) as packed:
            shutil.copyfileobj(plain, packed)

    path, _ = bench.file(f"orders-{bench.rows}.csv.gz", compress)
    peer = psql(bench.url, f"\\copy orders FROM PROGRAM 'gzip -dc {path}' CSV HEADER")
    return [Case("`gzip` into `psql \\copy`", peer, bench.rows, CREATE), *bench.both_tables("gzip", path, bench.rows)]


def european(bench: Bench) -> Comparison:
    path, rows = bench.shape("european.csv", shapes.write_european)
    numbers = [name for name, kind in COLUMNS.items() if kind.startswith(("numeric", "double"))]
    values = [f"replace({name}, ',', '.')::{kind}" if name in numbers else name for name, kind in COLUMNS.items()]
    by_hand = psql(
        bench.url,
        "SET DateStyle = 'ISO, DMY'",
        create_statement(COLUMNS | dict.fromkeys(numbers, "text")).replace("TABLE orders", "TEMPORARY TABLE raw"),
        f"\\copy raw FROM '{path}' CSV HEADER DELIMITER ';'",
        f"INSERT INTO orders SELECT {', '.join(values)} FROM raw",
    )
    name = "Semicolons, decimal commas, day first"
    return [Case("Staging SQL", by_hand, rows, CREATE), *bench.both_tables(name, path, rows)]


def bad_rows(bench: Bench) -> Comparison:
    cases = [bench.load("Beamload, no bad rows", bench.orders, bench.rows)]
    options = _ANY_REJECTS, f"--rejects={bench.folder / 'rejects.jsonl'}"
    for percent in (1, 20):
        spoiled = bench.shape(f"spoiled-{percent}.csv", partial(shapes.write_spoiled, share=percent / 100))
        cases.append(bench.load(f"{percent}% bad rows", *spoiled, CREATE, *options))
    # Each customer is as likely as any other, so the server refuses about 1%.
    checked = f"{CREATE}; ALTER TABLE orders ADD CHECK (customer_id > 10000)"
    return [*cases, replace(bench.load("1% refused by a constraint", bench.orders, 0, checked, *options), rows=None)]


def replacing(bench: Bench) -> Comparison:
    path, rows, fill = _indexed_table(bench)
    by_hand = psql(bench.url, "BEGIN", "DELETE FROM orders", f"\\copy orders FROM '{path}' CSV HEADER", "COMMIT")
    ours = bench.load("Replace an indexed table", path, rows, fill, "--mode=replace")
    return [Case("`DELETE` and `\\copy`", by_hand, rows, fill), ours]


def upsert(bench: Bench) -> Comparison:
    return _upsert(bench, "Upsert, ascending keys", shuffled=False)


def upsert_shuffled(bench: Bench) -> Comparison:
    return _upsert(bench, "Upsert, shuffled keys", shuffled=True)


def _upsert(bench: Bench, name: str, *, shuffled: bool) -> Comparison:
    """A fifth as many rows go into the full table, which has half of their keys."""
    _, rows, fill = _indexed_table(bench)
    write = partial(shapes.write_changes, rows=rows // 5, shuffled=shuffled)
    changes, _ = bench.file(f"changes-{rows}-{shuffled}.csv", write)
    updates = ", ".join(f"{name} = excluded.{name}" for name in list(COLUMNS)[1:])
    by_hand = psql(
        bench.url,
        "CREATE TEMPORARY TABLE changes (LIKE orders)",
        f"\\copy changes FROM '{changes}' CSV HEADER",
        f"INSERT INTO orders TABLE changes ON CONFLICT (order_id) DO UPDATE SET {updates}",
    )
    ours = bench.load(name, changes, rows + rows // 10, fill, "--mode=upsert")
    return [Case("`\\copy` and `ON CONFLICT`", by_hand, ours.rows, fill), ours]


def _indexed_table(bench: Bench) -> tuple[Path, int, str]:
    """Its file, its rows, which are five million by default, and the statements that make it."""
    path = bench.orders_of(rows := bench.rows * 25 // 17)
    copy = f"COPY orders FROM '{path}' CSV HEADER FREEZE"
    return path, rows, f"{CREATE}; {copy}; ALTER TABLE orders ADD PRIMARY KEY (order_id); ANALYZE orders"


def distant(bench: Bench) -> Comparison:
    far = replace(bench, url=bench.stack.enter_context(far_away(bench.url, _ROUND_TRIP)))
    return [far.copy(bench.orders, bench.rows), *far.both_tables("20 ms round trip", bench.orders, bench.rows)]


def sparse_json(bench: Bench) -> Comparison:
    return _json(bench, "Sparse JSON", *bench.shape("sparse.jsonl", shapes.write_sparse, 0.1))


def deep_json(bench: Bench) -> Comparison:
    return _json(bench, "Deep JSON", *bench.shape("deep.jsonl", shapes.write_deep, 0.1))


def json_doors(bench: Bench) -> Comparison:
    rows = bench.rows // 10
    path, _ = bench.file(f"logs-{rows}.jsonl", partial(write_logs, rows=rows))
    return [
        *_json(bench, "Sensor logs, command line", path, rows),
        bench.door("Sensor logs, batches", "json_batches", path, rows, ""),
        bench.door("Sensor logs, dicts", "json_dicts", path, rows, ""),
        bench.template("Sensor logs, template", "json_to_pg", path, rows, ""),
    ]


def _json(bench: Bench, name: str, path: Path, rows: int) -> Comparison:
    dlt = Case("dlt", module("benchmarks.peers", "dlt-json", str(path), bench.url), rows, table="dlt.orders")
    ours = module("pipelines.json_to_pg", f"--input={path}", f"--output={bench.url}", "--table=orders")
    return [dlt, Case(name, ours, rows)]


_DOORS = [doors, dicts, small, json_doors]
_SHAPES = [wide, text, files, tiny_files, gzipped, european, bad_rows, distant, sparse_json, deep_json]
_PARTS = {part.__name__: part for part in [*_DOORS, *_SHAPES, replacing, upsert, upsert_shuffled]}


def _table_rows(cases: Comparison) -> Iterator[str]:
    other, *ours = cases
    for case in ours:
        figures = f"{case.median:.1f} | {case.peak_megabytes:.0f} | {other.name} | {other.median:.1f}"
        yield f"| {case.name} | {figures} | {other.median / case.median:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, default=3_400_000, help="of the orders, which sets the size of the others")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, help="a folder that keeps the input files between runs")
    options = parser.parse_args()
    print("| Case | Seconds | Peak MB | Alternative | Its seconds | Speed against it |\n|---|--:|--:|---|--:|--:|")
    with workbench() as (folder, url), ExitStack() as stack:
        bench = Bench(options.data or folder, url, options.rows, stack)
        for part in options.parts or _PARTS:
            cases = _PARTS[part](bench)
            take_turns(cases, url, options.repeats)
            print(*_table_rows(cases), sep="\n", flush=True)


if __name__ == "__main__":
    main()
