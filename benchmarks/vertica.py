"""Time loads into a Vertica stand-in that discards its input: `python -m benchmarks.vertica`."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import vertica_python
import yaml

from benchmarks.harness import Case, module, print_table, timed, workbench
from benchmarks.orders import COLUMNS, write_orders

_TABLES = ["main", "interfaces", "small", "tenfold"]
_CREATE = f"CREATE TABLE orders ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})".replace(
    " text", " varchar"
)
_EMBULK_TYPES = {"bigint": "long", "integer": "long", "boolean": "boolean", "text": "string"}
_EMBULK_FORMATS = {"timestamp": "%Y-%m-%d %H:%M:%S", "date": "%Y-%m-%d"}


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin and process.stdout  # noqa: PT018
        self._ask, self._answers = process.stdin, process.stdout
        self.url = self._answers.readline().strip()

    def time(self, case: Case) -> None:
        with vertica_python.connect(dsn=self.url, tlsmode="disable") as connection:
            for statement in filter(None, ["DROP TABLE IF EXISTS orders", case.setup]):
                connection.cursor().execute(statement)
        seconds, megabytes = timed(case.command)
        print(file=self._ask, flush=True)
        arrived = int(self._answers.readline())
        assert arrived == case.rows, f"{case.name} sent {arrived:,} rows instead of {case.rows:,}"
        case.seconds.append(seconds)
        case.peak_megabytes = max(case.peak_megabytes, megabytes)
        print(f"{case.name}: {seconds:.2f} s, {megabytes:.0f} MB", file=sys.stderr)

    def compare(self, cases: list[Case], repeats: int, *, baselines: int = 1) -> None:
        for case in cases * repeats:
            self.time(case)
        print_table(cases, cases[:baselines])


@contextmanager
def discarding_server(postgres_url: str) -> Iterator[Server]:
    command = module("vertica_stand_in.discarding", postgres_url)
    tests = Path(__file__).parent.parent / "tests"
    with subprocess.Popen(command, cwd=tests, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Server(process)


def loader(name: str, method: str, path: Path, url: str, rows: int) -> Case:
    return Case(name, module("benchmarks.vertica_loaders", method, str(path), url), rows, _CREATE)


def command(name: str, path: Path, url: str, rows: int, *options: str, setup: str = _CREATE) -> Case:
    arguments = [f"--input={path}", f"--output={url}", "--table=orders", *options]
    return Case(name, module("pipelines.load", *arguments), rows, setup)


def embulk_file(path: Path, url: str, rows: int) -> Case:
    columns = [
        {"name": name, "type": "timestamp", "format": _EMBULK_FORMATS[kind]}
        if kind in _EMBULK_FORMATS
        else {"name": name, "type": _EMBULK_TYPES.get(kind, "double")}
        for name, kind in COLUMNS.items()
    ]
    parser = {"type": "csv", "skip_header_lines": 1, "escape": '"', "columns": columns}
    out = {"type": "vertica", "table": "orders", **vertica_python.parse_dsn(url)}
    config = path.with_name("config.yml")
    config.write_text(yaml.dump({"in": {"type": "file", "path_prefix": str(path), "parser": parser}, "out": out}))
    return Case("Embulk file", module("pipelines.run", str(config)), rows, _CREATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(_TABLES)} (default: all)")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    repeats, wanted = options.repeats, options.tables or _TABLES
    with workbench() as (folder, postgres_url), discarding_server(postgres_url) as server:
        path, url = folder / "orders.csv", server.url
        for table in wanted:
            rows = {"interfaces": options.rows // 5, "small": 1000, "tenfold": 10 * options.rows}.get(
                table, options.rows
            )
            write_orders(path, rows)
            cases = [
                loader("`json.dumps` for each row", "per_row", path, url, rows),
                command("Command, existing table", path, url, rows),
            ]
            if table == "main":
                cases.append(command("Command, new table", path, url, rows, setup=""))
            if table == "interfaces":
                cases += [
                    command("Command, `--compress=GZIP`", path, url, rows, "--compress=GZIP"),
                    embulk_file(path, url, rows),
                    loader("Transform, batches", "batches", path, url, rows),
                    loader("Transform, dicts", "dicts", path, url, rows),
                ]
            if table == "tenfold":
                server.compare(cases[1:], 1, baselines=0)
            else:
                server.compare(cases, repeats)


if __name__ == "__main__":
    main()
