"""Reading a Punch topology into its nodes, and the routes from its inputs to its outputs."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import msgspec

from transforms.errors import UsageError

INPUTS = ("generator_input", "file_spout")
OUTPUTS = ("postgresql_bolt", "postgresql_output")
STEPS = ("punchlet_node", "punch_bolt")


class Stream(msgspec.Struct, frozen=True):
    component: str = ""  # Whose it is, in a subscription.
    name: str = msgspec.field(default="logs", name="stream")
    fields: list[str] = []  # All, if there are none.


class Node(msgspec.Struct, frozen=True):
    file: Path
    type: str
    component: str
    settings: dict[str, Any] = {}
    subscribes: list[Stream] = msgspec.field(default_factory=list, name="subscribe")
    publishes: list[Stream] = msgspec.field(default_factory=list, name="publish")

    @classmethod
    def of(cls, file: Path, given: Mapping[str, Any]) -> Self:
        storm = {**given, **given.get("storm_settings", {}), "file": file}
        return msgspec.convert(storm | {"component": storm.get("component") or given["type"]}, cls)

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.file}, component {self.component!r}: {problem}")

    def check_settings(self, known: Mapping[str, Any], required: Collection[str] = ()) -> None:
        """`known` has each setting's type."""
        if unknown := [key for key in self.settings if key not in known]:
            raise self.error(f"the setting {unknown[0]!r} is not supported. These are: {', '.join(known)}.")
        if missing := [key for key in required if key not in self.settings]:
            raise self.error(f"the setting {missing[0]!r} is missing.")
        for key, value in self.settings.items():
            try:
                msgspec.convert(value, known[key])
            except msgspec.ValidationError as error:
                raise self.error(f"the setting {key!r} is wrong: {error}.") from None


@dataclass(frozen=True)
class Hop:
    """A node, and the stream by which its tuples leave for the next."""

    node: Node
    published: Stream | None
    subscribed: Stream


class Topology:
    def __init__(self, file: Path) -> None:
        try:
            given = json.loads(file.read_bytes(), parse_float=Decimal, object_pairs_hook=_without_repeats)
            nodes = [Node.of(file, each) for key in ("spouts", "dag", "bolts") for each in given.get(key, [])]
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
        except msgspec.ValidationError as error:
            raise UsageError(f"{file} has a node that is wrong: {error}.") from None
        except (ValueError, RecursionError) as error:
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two steps with one key, only the last would run."""
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice. Several steps of one kind go in a list")
    return members
