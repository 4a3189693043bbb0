"""Load JSON, JSON Lines or GeoJSON into a PostgreSQL or PostGIS table, with nested objects as columns.

examples:
  %(prog)s --input=places.geojson --output=local
      a row for each feature, with a geometry column, in a private local PostgreSQL
  %(prog)s --input='logs/*.jsonl.gz' --table=tracks --records=logs.log --point=position:loc.lon,loc.lat
      take each line's record from logs.log, and build a point from two of its fields
  %(prog)s --input=orders.json --records=data.orders --explode=items --parse_dates=created:ms
      a row for each item of each order
"""

from pipelines.command import Command, run_command
from pipelines.options import FILES_TO_POSTGRES, JSON, Options

if __name__ == "__main__":
    offered = Options.in_groups(JSON, *FILES_TO_POSTGRES)
    run_command(Command("pipelines.json_to_pg", __doc__, offered=offered, preset={"format": "json"}))
