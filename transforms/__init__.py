"""The batch, the reject, and pure Arrow work. Nothing here touches files, sockets or databases."""

from transforms.columns import AddConstant, AddLoadTime, Rename, Select
from transforms.conversions import Cast, ParseDates
from transforms.errors import LoadError, UsageError
from transforms.flatten import FlattenRecords
from transforms.geometry import MakeLine, MakePoint, MakePolygon, ParseGeometry
from transforms.rejects import Reject, Rejects

__all__ = [
    "AddConstant",
    "AddLoadTime",
    "Cast",
    "FlattenRecords",
    "LoadError",
    "MakeLine",
    "MakePoint",
    "MakePolygon",
    "ParseDates",
    "ParseGeometry",
    "Reject",
    "Rejects",
    "Rename",
    "Select",
    "UsageError",
]
