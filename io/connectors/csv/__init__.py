"""Reading CSV files."""

from connectors.csv.read import CsvRead

__all__ = ["CsvRead"]
