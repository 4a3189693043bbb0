"""Load CSV files into a PostgreSQL table: every row accounted for, or nothing changed.

examples:
  %(prog)s
      load a bundled example into a private local PostgreSQL
  %(prog)s --input=orders.csv --output=local
      load your own file there
  %(prog)s --input='orders*.csv.gz' --output=postgresql://me@db/shop --table=orders
      load many files into a table, which is created if it is missing
  %(prog)s --input='daily/*.csv' --table=orders --mode=upsert --only_new_files
      each night, update the table from the files that are new
  %(prog)s --input=orders.csv --max_rejects=1%% --rejects=bad.jsonl --date_format=%%d/%%m/%%Y
      set bad rows aside, on the server that PGHOST and its kin name
"""

from pipelines.command import Command, run_command
from pipelines.options import CSV, FILES_TO_POSTGRES, Options

if __name__ == "__main__":
    offered = Options.in_groups(CSV, *FILES_TO_POSTGRES)
    run_command(Command("pipelines.csv_to_pg", __doc__, offered=offered, preset={"format": "csv"}))
