"""Reading the values of options from their text."""

import argparse
import re
from typing import Any


def numbers(text: str) -> list[float]:
    return list(map(float, text.split(",")))


def names(text: str) -> list[str]:
    return text.split(",")


def header_rows(text: str) -> int:
    rows = {"true": "1", "false": "0"}.get(text.lower(), text)
    if not rows.isdecimal():
        raise argparse.ArgumentTypeError("write true, false or a number of rows")
    return int(rows)


def http_header(text: str) -> list[tuple[str, str]]:
    name, colon, value = text.partition(":")
    if not (name and colon):
        raise argparse.ArgumentTypeError("write it as NAME:VALUE")
    return [(name.strip(), value.strip())]


def trust(text: str) -> bool | str:
    return {"true": True, "false": False}.get(text.lower(), text)


def pairs(text: str) -> list[tuple[str, str]]:
    """Reads NAME:VALUE,NAME:VALUE. A comma inside brackets belongs to its value."""
    found = [each.rpartition(":") for each in re.split(r",(?![^(]*\))", text)]
    if not all(name.strip() and value.strip() for name, _, value in found):
        raise argparse.ArgumentTypeError("write it as pairs with a colon in each, and commas between them")
    return [(name.strip(), value.strip()) for name, _, value in found]


def renamed(text: str) -> list[tuple[str, str]]:
    """Reads NAME,NAME:NEW_NAME."""
    return pairs(",".join(each if ":" in each else f"{each}:{each}" for each in text.split(",")))


def true_or_false(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError("write true or false")
    return text.lower() == "true"


def yaml_mapping(text: str) -> dict[str, Any]:
    import yaml  # Few loads need it.

    try:
        return dict(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError("write it as a YAML mapping") from None
