"""Sources and sinks for outside systems."""

from connectors.csv import CsvRead
from connectors.postgres import PostgresWrite
from connectors.staged import Summary, WriteResult

# The spelling that Beam's own connectors use.
ReadFromCsv = CsvRead
WriteToPostgres = PostgresWrite

__all__ = ["CsvRead", "PostgresWrite", "ReadFromCsv", "Summary", "WriteResult", "WriteToPostgres"]
