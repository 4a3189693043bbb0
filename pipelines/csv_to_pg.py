"""Load CSV files into a PostgreSQL table: `python -m pipelines.csv_to_pg --help`."""

from pipelines.command import run_command

if __name__ == "__main__":
    run_command("pipelines.csv_to_pg")
