"""Reading a Punch topology into its nodes, and the routes from its inputs to its outputs."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from transforms.errors import UsageError

INPUTS = ("generator_input", "file_spout")
OUTPUTS = ("postgresql_bolt", "postgresql_output")
STEPS = ("punchlet_node", "punch_bolt")


@dataclass(frozen=True)
class Stream:
    component: str
    name: str
    fields: list[str]  # All, if there are none.


@dataclass(frozen=True)
class Node:
    file: Path
    type: str
    component: str
    settings: Mapping[str, Any]
    subscribes: list[Stream]
    publishes: list[Stream]

    @classmethod
    def of(cls, file: Path, given: Mapping[str, Any]) -> Self:
        storm = {**given, **given.get("storm_settings", {})}
        component = storm.get("component") or given["type"]
        subscribes, publishes = (
            [
                Stream(each.get("component", component), each.get("stream", "logs"), list(each.get("fields", [])))
                for each in storm.get(key, [])
            ]
            for key in ("subscribe", "publish")
        )
        return cls(file, given["type"], component, dict(given.get("settings", {})), subscribes, publishes)

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.file}, component {self.component!r}: {problem}")

    def check_settings(self, known: Collection[str], required: Collection[str] = ()) -> None:
        if unknown := [key for key in self.settings if key not in known]:
            raise self.error(f"the setting {unknown[0]!r} is not supported. These are: {', '.join(known)}.")
        if missing := [key for key in required if key not in self.settings]:
            raise self.error(f"the setting {missing[0]!r} is missing.")


@dataclass(frozen=True)
class Hop:
    """A node, and the stream by which its tuples leave for the next."""

    node: Node
    published: Stream | None
    subscribed: Stream


class Topology:
    def __init__(self, file: Path) -> None:
        try:
            given = json.loads(file.read_bytes(), parse_float=Decimal)
            nodes = [Node.of(file, each) for key in ("spouts", "dag", "bolts") for each in given.get(key, [])]
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
        except ValueError as error:
            raise UsageError(f"{file} is not valid JSON: {error}.") from None
        except (AttributeError, KeyError, TypeError):
            raise UsageError(
                f'{file} is not a topology: "dag" and "bolts" list nodes that each have a "type".'
            ) from None
        self._nodes = {node.component: node for node in nodes}
        for node in nodes:
            if node.type not in INPUTS + STEPS + OUTPUTS:
                raise node.error(f"the type {node.type!r} is not one of {', '.join(INPUTS + STEPS + OUTPUTS)}.")
            if self._nodes[node.component] is not node:
                raise node.error("two nodes have this name.")
            if node.type not in INPUTS and not node.subscribes:
                raise node.error("it subscribes to nothing.")
        self.outputs = [node for node in nodes if node.type in OUTPUTS]
        if not self.outputs:
            raise UsageError(f"{file} has no {OUTPUTS[0]}, so its rows would go nowhere.")
        reached = {hop.node.component for output in self.outputs for route in self.routes(output) for hop in route}
        if idle := [node for node in nodes if node.type not in OUTPUTS and node.component not in reached]:
            raise idle[0].error("no output gets its rows.")

    def routes(self, node: Node, after: tuple[str, ...] = ()) -> Iterator[list[Hop]]:
        """Each way from an input to this node."""
        for stream in node.subscribes:
            feeder = self._nodes.get(stream.component)
            if feeder is None or feeder.type in OUTPUTS:
                known = ", ".join(
                    name for name, each in self._nodes.items() if each.type not in OUTPUTS and each is not node
                )
                raise node.error(f"it subscribes to the unknown component {stream.component!r}. There are: {known}.")
            if feeder.component in after:
                raise feeder.error("it subscribes to its own output.")
            published = next((each for each in feeder.publishes if each.name == stream.name), None)
            if feeder.publishes and published is None:
                raise node.error(f"{feeder.component!r} publishes no stream {stream.name!r}.")
            earlier = [[]] if feeder.type in INPUTS else self.routes(feeder, (*after, feeder.component))
            yield from ([*route, Hop(feeder, published, stream)] for route in earlier)
