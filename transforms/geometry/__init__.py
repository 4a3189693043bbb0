"""Geometry. In a batch it is hexadecimal EWKB, as PostGIS writes it, and in a row a Shapely object."""

from transforms.geometry.steps import MakeLine, MakePoint, MakePolygon, ParseGeometry

__all__ = ["MakeLine", "MakePoint", "MakePolygon", "ParseGeometry"]
