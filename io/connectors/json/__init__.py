"""Reading JSON Lines, JSON documents and GeoJSON."""

from connectors.json.read import JsonRead
from connectors.json.reading import Reading, read_stream

__all__ = ["JsonRead", "Reading", "read_stream"]
