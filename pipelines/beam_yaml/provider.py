"""The provider of all of Beamload's transforms. Importing this module makes its type, `beamload`, known to Beam."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from apache_beam.yaml.yaml_provider import ExternalProvider, Provider

from pipelines.beam_yaml.catalog import NAMES, SOURCES, class_of
from pipelines.beam_yaml.wiring import Wired


class BeamloadProvider(Provider):
    """Unlike Beam's `python` provider it needs no list of names, and imports only the connectors that a job uses."""

    def __init__(self, _listed: object = None) -> None:
        pass

    def available(self) -> bool:
        return True

    def cache_artifacts(self) -> None:
        pass

    def provided_transforms(self) -> Iterable[str]:
        return NAMES

    def description(self, type: str) -> str | None:
        return inspect.getdoc(class_of(type))

    def requires_inputs(self, typ: str, args: Mapping[str, Any]) -> bool:
        return typ not in SOURCES

    def create_transform(self, typ: str, args: Mapping[str, Any], yaml_create_transform: Any) -> Wired:
        return Wired(typ, args)

    def to_json(self) -> dict[str, str]:
        return {"type": "beamload"}


ExternalProvider.register_provider_type("beamload")(BeamloadProvider)
