"""Turning JSON texts into columns. A value stays the text that it was until its column's type is known."""

from transforms.json.records import parse_records

__all__ = ["parse_records"]
