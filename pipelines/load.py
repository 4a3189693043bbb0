"""Load any source into any destination. Each is chosen by its URL's scheme, or by how the files' names end.

examples:
  %(prog)s --input='orders/*.parquet' --output=postgresql://me@db/shop --table=orders
  %(prog)s --input='logs/*.jsonl' --output=postgresql://me@db/shop --table=logs --follow
"""

from pipelines.command import Command, run_command

if __name__ == "__main__":
    run_command(Command("pipelines.load", __doc__))
