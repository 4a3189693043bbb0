"""The transforms that YAML can name, and their settings. Both come from the classes themselves."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec

import connectors
import transforms
from pipelines.beam_yaml.extra_steps import SHAPE_OPTIONS, Shape, ToRows
from transforms.errors import UsageError
from transforms.step import Step

SOURCES = [name for name in dir(connectors) if name.endswith("Read")]
SINKS = [name for name in dir(connectors) if name.endswith("Write")]
_PUBLIC = {name: getattr(transforms, name) for name in transforms.__all__}
STEPS = {name: each for name, each in _PUBLIC.items() if inspect.isclass(each) and issubclass(each, Step)}
STEPS |= {"Shape": Shape, "ToRows": ToRows}
NAMES = [*SOURCES, *STEPS, *SINKS]

REJECT_SETTINGS = ("max_rejects", "rejects")  # A sink has these in place of a `Rejects`.
_WIRED = ("rejects", "raise_on_refusal")
_TEXTS = (str, str | None, Sequence[str], str | Sequence[str], Mapping[str, str], Mapping[str, str] | None)


def class_of(name: str) -> Any:
    return STEPS.get(name) or getattr(connectors, name)


def settings_of(name: str) -> list[str]:
    if name == "Shape":
        return SHAPE_OPTIONS
    own = [each for each in inspect.signature(class_of(name).__init__).parameters if each not in ("self", *_WIRED)]
    return [*own, *(REJECT_SETTINGS if name in SINKS else ())]


def make(name: str, config: Mapping[Any, Any], **wiring: Any) -> Any:
    """Of the `wiring`, the transform gets what it takes and the config does not set."""
    given = {"null" if key is None else key: _whole(value) for key, value in config.items()}
    if unknown := [key for key in given if key not in settings_of(name)]:
        close = difflib.get_close_matches(str(unknown[0]), settings_of(name), 1)
        advice = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(settings_of(name))}."
        raise UsageError(f"{name} has no setting {unknown[0]}. {advice}")
    parameters = inspect.signature(class_of(name).__init__).parameters
    for key, parameter in list(parameters.items())[1:]:
        if key in wiring:
            given.setdefault(key, wiring[key])
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD and key not in given:
            raise UsageError(f"{name} needs the setting {key}.")
        if parameter.annotation in _TEXTS and given.get(key) is not None:
            _check_text(f"{name}'s setting {key}", given[key], parameter.annotation)
        # Such as JsonRead's `flatten`.
        inner = [each.__name__ for each in get_args(parameter.annotation) if each in STEPS.values()]
        if inner and isinstance(given.get(key), dict):
            given[key] = make(inner[0], given[key])
    return class_of(name)(**given)


def _check_text(what: str, value: Any, annotation: Any) -> None:
    """YAML reads a name such as 2024 or `no` as a number or a truth value."""
    try:
        msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        raise UsageError(f"{what} is wrong: {error}. Put text in quotes.") from None


def _whole(value: Any) -> Any:
    """JSON spells an emoji as two halves, and YAML's parser does not join them."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, dict):
        return {_whole(key): _whole(each) for key, each in value.items()}
    return list(map(_whole, value)) if isinstance(value, list) else value
