"""Three loads that fail once in mid-load, and once after they have all committed. Takes a URL and Beam's flags."""

import json
import sys
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from connectors import CsvRead, PostgresWrite
from transforms import Rejects

url, *flags = sys.argv[1:]
here = Path.cwd()


def fail_once(element, moment, now=True):
    if now and not (here / moment).exists():
        (here / moment).touch()
        raise RuntimeError("a planned failure")
    return element


with beam.Pipeline(options=PipelineOptions(flags)) as p:
    summaries = []
    for table, commit in [("new", "atomic"), ("existing", "atomic"), ("chunked", "chunk")]:
        sink = PostgresWrite(url, table, commit=commit, rejects=Rejects(1, here / f"{table}.jsonl"))
        result = (
            p
            | f"Read {table}" >> CsvRead(here / "t.csv", batched=True, chunk_bytes=200_000, sink=sink)
            | f"Fail {table}"
            >> beam.Map(lambda batch: fail_once(batch, "mid-load", "15000" in batch["id"].to_pylist()))
            | f"Write {table}" >> sink
        )
        summaries.append(result.summary)
    (
        summaries
        | beam.Flatten()
        | beam.combiners.ToList()
        | beam.Map(fail_once, "after the commit")
        | beam.Map(lambda all_three: (here / "report.json").write_text(json.dumps(all_three)))
    )
