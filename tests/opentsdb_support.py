"""Ways to run a load into OpenTSDB or its stand-in."""

import apache_beam as beam

from connectors import CsvRead
from connectors.opentsdb import OpenTsdbWrite
from support import collect, pipeline, saved_rejects, write
from transforms import Rejects

T = 1_700_000_000
MS = T * 1000
WIDE = {"timestamp": "at", "metrics": ["a", "b"], "tags": ["host"]}


def point(second=0, value=1, metric="m", **tags):
    return {"metric": metric, "timestamp": T + second, "value": value, "tags": tags or {"host": "x"}}


def wide_csv(rows, hosts=10):
    lines = (f"{T + n // hosts},h{n % hosts},{n * 7919 % 100_003 / 100},{n * n}\n" for n in range(rows))
    return "at,host,a,b\n" + "".join(lines)


def wide_series(rows, hosts=10):
    """What `wide_csv` holds in its two metrics."""
    a, b = ({(f"host=h{n}",): {} for n in range(hosts)} for _ in range(2))
    for n in range(rows):
        tags, at = (f"host=h{n % hosts}",), (T + n // hosts) * 1000
        a[tags][at], b[tags][at] = n * 7919 % 100_003 / 100, n * n
    return a, b


def put(server, data, *mappers, limit="100%", flags=(), **options):
    """Load CSV text, a list of elements in one bundle, or a source. Returns the summary and the saved rejects."""
    rejects = Rejects(limit, "rejects.jsonl")
    options.setdefault("raise_on_refusal", False)
    sink = OpenTsdbWrite(getattr(server, "url", server), mappers, rejects=rejects, **options)
    with pipeline(*flags) as p:
        if isinstance(data, str):
            rows = p | CsvRead(write("in.csv", data), batched=True, sink=sink)
        else:
            rows = p | beam.Impulse() | beam.FlatMap(lambda _: data) if isinstance(data, list) else p | data
        summaries = collect((rows | sink).summary)
    return summaries[-1], saved_rejects()
