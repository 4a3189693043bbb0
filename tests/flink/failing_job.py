"""A load that fails once, at the moment named by its first argument. The rest are its URL, commit style and flags."""

import json
import sys
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from connectors import CsvRead, PostgresWrite
from transforms import Rejects

moment, url, commit, *flags = sys.argv[1:]


def fail_once(element, now):
    if now and not Path("failed").exists():
        Path("failed").touch()
        raise RuntimeError("a planned failure")
    return element


sink = PostgresWrite(url, "t", commit=commit, rejects=Rejects(1, "rejects.jsonl"))
with beam.Pipeline(options=PipelineOptions(flags)) as p:
    result = (
        p
        | CsvRead("t.csv", batched=True, chunk_bytes=50_000, sink=sink)
        | beam.Map(lambda batch: fail_once(batch, moment == "mid-load" and "15000" in batch["id"].to_pylist()))
        | sink
    )
    (
        result.summary
        | beam.Map(lambda summary: fail_once(summary, moment == "after the commit"))
        | beam.Map(lambda summary: Path("report.json").write_text(json.dumps(summary)))
    )
