"""Dataflow Flex Templates. `python -m pipelines.flex TEMPLATE` prints a template's metadata."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from pipelines.options import Options

_OPTIONS = {each.name: each.metadata["argument"] for each in Options.declared()}
_SWITCHES = {name for name, argument in _OPTIONS.items() if argument.get("action") == "store_true"}


def metadata(file: str) -> dict[str, Any]:
    from pipelines.beam_yaml.parameters import Template

    template = Template.read(file)
    comment = re.match(r"#+ *(.*)", template.text)
    parameters = [
        {
            "name": name,
            "label": name.replace("_", " ").capitalize(),
            "helpText": _help(name),
            "isOptional": name not in template.required,
            "paramType": "BOOLEAN" if name in _SWITCHES else "TEXT",
        }
        for name in dict.fromkeys([*template.parameters, "report"])
    ]
    return {"name": template.name, "description": comment[1] if comment else template.name, "parameters": parameters}


def as_options(arguments: Iterable[str]) -> Iterator[str]:
    """The launcher gives every parameter a value, even a switch."""
    for argument in arguments:
        name, _, value = argument.partition("=")
        if name.removeprefix("--") not in _SWITCHES or value.lower() not in ("true", "false"):
            yield argument
        elif value.lower() == "true":
            yield name


def _help(name: str) -> str:
    argument = _OPTIONS.get(name, {"help": "A variable of the template"})
    text = argument["help"].replace("%%", "%").removesuffix("repeatable").rstrip("; ")
    return ": ".join(filter(None, [argument.get("metavar"), text]))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    logging.basicConfig(handlers=[logging.NullHandler()])  # Beam warns about its optional parts as it is imported.
    from transforms.errors import LoadError

    try:
        print(json.dumps(metadata(sys.argv[1]), indent=2))
    except LoadError as error:
        sys.exit(f"Error: {error}")
