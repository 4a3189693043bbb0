"""Load rows made in Python, and act on the outcome. The PG* variables name the server."""

from datetime import UTC, datetime
from decimal import Decimal

import apache_beam as beam

from connectors import PostgresWrite
from transforms import Rejects

READINGS = [
    {"sensor": "roof", "taken_at": datetime(2026, 3, 2, 9, tzinfo=UTC), "celsius": Decimal("4.5")},
    {"sensor": "cellar", "taken_at": datetime(2026, 3, 2, 9, tzinfo=UTC), "celsius": Decimal("11.25")},
]

with beam.Pipeline("FnApiRunner") as p:
    sink = PostgresWrite("postgresql://", "readings", types={"celsius": "numeric(3,1)"}, rejects=Rejects(limit=1))
    result = p | beam.Create(READINGS) | sink
    result.rejects | "Show rejects" >> beam.Map(lambda reject: print(reject["reason"]))
    result.summary | "Show summary" >> beam.Map(lambda summary: print(summary["written"], "written"))
