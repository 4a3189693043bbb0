"""What stands in for a punchlet: our transforms, or a Python function."""

import runpy
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

import transforms
from pipelines.formats.punch.topology import Node
from transforms import Rejects, UsageError
from transforms.map_records import MapRecords
from transforms.step import Step

_TRANSFORMS: dict[str, Callable[..., Step]] = {
    "flatten": transforms.FlattenRecords,
    "point": transforms.MakePoint,
    "line": transforms.MakeLine,
    "polygon": transforms.MakePolygon,
    "geometry": transforms.ParseGeometry,
    "select": transforms.Select,
    "rename": transforms.Rename,
    "cast": transforms.Cast,
    "parse_dates": transforms.ParseDates,
    "constant": transforms.AddConstant,
    "load_time": transforms.AddLoadTime,
}
HOW_TO_PORT = """\
Punchlets are not interpreted. In the node's settings, replace "punchlet" with the steps that it takes, in order:
    "flatten": {"root": "log", "separator": "_"},
    "point": {"name": "position", "lon": "loc_longitude", "lat": "loc_latitude", "fallback": [0, 0]},
    "load_time": {"name": "date_detected"}
or with a Python function that takes a record as a dict and returns one:
    "function": "convert.py:convert\""""


def settings_in_order(node: Node) -> list[tuple[str, Any]]:
    """A list stands for several steps of one kind."""
    if any(key.startswith("punchlet") for key in node.settings):
        raise node.error(HOW_TO_PORT)
    node.check_settings(dict.fromkeys(_TRANSFORMS, dict | list[dict[str, Any]]) | {"function": str | list[str]})
    return [
        (key, each) for key, value in node.settings.items() for each in (value if isinstance(value, list) else [value])
    ]


def make_step(node: Node, key: str, arguments: Any, rejects: Rejects) -> Step:
    try:
        if key == "function":
            return MapRecords(_function(node, arguments), rejects=rejects)
        if "fallback" in arguments:
            arguments = arguments | {
                "fallback": [float(each) if isinstance(each, Decimal) else each for each in arguments["fallback"]]
            }
        return _TRANSFORMS[key](**arguments, rejects=rejects)
    except (AttributeError, TypeError, ValueError) as error:
        raise node.error(f"the setting {key!r} is wrong: {error}") from None


def _function(node: Node, place: str) -> Any:
    """`file.py:name`, beside the topology, or `package.module:name`."""
    holder, _, name = str(place).rpartition(":")
    try:
        members = (
            runpy.run_path(str(node.file.parent / holder)) if holder.endswith(".py") else vars(import_module(holder))
        )
        return members[name]
    except (OSError, ImportError, SyntaxError, KeyError, ValueError) as error:
        raise UsageError(f"it names FILE.py:FUNCTION or MODULE:FUNCTION, and loading that gave {error!r}.") from None
