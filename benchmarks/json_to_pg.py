"""Time nested JSON into PostGIS beside its peers: `python -m benchmarks.json_to_pg`."""

import argparse
from pathlib import Path

import psycopg

from benchmarks.harness import Case, compare, module, workbench
from benchmarks.sensor_logs import write_logs

_POINT = "--point=position:locLsu.locOneBounce.longitude,locLsu.locOneBounce.latitude"


def beamload(path: Path, url: str) -> list[str]:
    arguments = [f"--input={path}", f"--output={url}", "--table=orders", "--records=logs.log", _POINT]
    return module("pipelines.json_to_pg", *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with workbench() as (folder, url):
        with psycopg.connect(url) as connection:
            connection.execute("CREATE EXTENSION postgis")
        regular, irregular, rows = folder / "regular.jsonl", folder / "irregular.jsonl", options.rows
        write_logs(regular, rows)
        write_logs(irregular, rows, irregular_every=1000)
        peer = module("benchmarks.peers")
        cases = [
            Case("dlt, no point", [*peer, "dlt-json", str(regular), url], rows, table="dlt.orders"),
            Case("pyarrow + ADBC script, lossy, no point", [*peer, "adbc-json", str(regular), url], rows),
            Case("Beamload", beamload(regular, url), rows),
            Case("Beamload, one irregular record in each thousand", beamload(irregular, url), rows),
        ]
        compare(cases, url, options.repeats)


if __name__ == "__main__":
    main()
