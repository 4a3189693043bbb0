"""What sources share that are asked for their news: once, or over and over, from a saved position."""

from connectors.polling.source import Plan, PositionsOf, Reader, Source
from connectors.polling.transform import PolledRead

__all__ = ["Plan", "PolledRead", "PositionsOf", "Reader", "Source"]
