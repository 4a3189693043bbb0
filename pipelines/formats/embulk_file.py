"""Reading an Embulk file's keys, so that none can go unnoticed."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from transforms.errors import UsageError

T = TypeVar("T")

REQUIRED: Any = object()
_TRUTHS = {**dict.fromkeys(["true", "yes", "on"], True), **dict.fromkeys(["false", "no", "off"], False)}


class _Loader(yaml.SafeLoader):
    """Leaves all but null as text, since YAML would make numbers of the password 0123 and the offset +10:00."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class Section:
    def __init__(self, values: Any, place: str) -> None:
        if not isinstance(values, Mapping):
            raise UsageError(f"{place} must hold keys with their values.")
        self.place = place
        self._values = values
        self._taken: set[str] = set()
        self._parts: list[Section] = []

    @classmethod
    def read(cls, path: str) -> "Section":
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
            return cls(yaml.load(_filled_in(text, path) if path.endswith(".liquid") else text, _Loader), f"{path}:")
        except UsageError:
            raise
        except (yaml.YAMLError, ValueError) as error:  # Their messages quote the line, which may hold a password.
            mark = getattr(error, "problem_mark", None)
            raise UsageError(f"{path}{f', line {mark.line + 1}' if mark else ''} is not valid YAML in UTF-8.") from None

    def names(self) -> list[str]:
        return list(self._values)

    def get(self, key: str, read: Callable[[Any], T], expected: str, default: Any) -> T:
        self._taken.add(key)
        if (value := self._values.get(key)) is None:
            if default is REQUIRED:
                raise UsageError(f"{self.place} {key} is missing.")
            return default  # type: ignore[no-any-return]
        try:
            return read(value)
        except (KeyError, TypeError, ValueError) as error:
            raise error if isinstance(error, UsageError) else UsageError(f"{self.place} {key} is {expected}.") from None

    def text(self, key: str, default: str = REQUIRED) -> str:
        return self.get(key, _text, "text", default)

    def optional(self, key: str, default: str | None = None) -> str | None:
        """An explicit null counts for more than the default."""
        return self.get(key, _text, "text", None if key in self._values else default)

    def number(self, key: str, default: Any = None) -> int:
        return self.get(key, _count, "a whole number", default)

    def flag(self, key: str, default: bool = False) -> bool:
        return self.get(key, lambda value: _TRUTHS[_text(value).lower()], "true or false", default)

    def choice(self, key: str, choices: Mapping[str, T], default: Any = REQUIRED) -> T:
        by_lower = {name.lower(): value for name, value in choices.items()}
        supported = f"{self._values.get(key)!r}, which is not supported. Use {' or '.join(choices)}"
        return self.get(key, lambda value: by_lower[_text(value).lower()], supported, default)

    def texts(self, key: str) -> list[str]:
        return self.get(key, lambda values: list(map(_text, _list(values))), "a list of names", [])

    def section(self, key: str, default: Any = REQUIRED) -> "Section":
        return self._part(self.get(key, lambda value: value, "", default), key)

    def sections(self, key: str, default: Any = ()) -> list["Section"]:
        return [self._part(each, f"{key} {n}") for n, each in enumerate(self.get(key, _list, "a list", default), 1)]

    def check_all_taken(self) -> None:
        if unknown := self._unknown():
            raise UsageError(f"Not supported, so remove it: {'; '.join(unknown)}.")

    def _unknown(self) -> list[str]:
        own = [f"{self.place} {key}" for key in self._values if key not in self._taken]
        return own + [each for part in self._parts for each in part._unknown()]

    def _part(self, values: Any, name: str) -> "Section":
        self._parts.append(Section(values, f"{self.place} {name}:"))
        return self._parts[-1]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _count(value: Any) -> int:
    if not _text(value).isdigit():
        raise ValueError
    return int(value)


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _filled_in(text: str, path: str) -> str:
    """Of Liquid, only environment variables."""

    def fill(tag: re.Match[str]) -> str:
        place = f"{path}, line {text.count(chr(10), 0, tag.start()) + 1}"
        if not (variable := re.fullmatch(r"\{\{\s*env\.(\w+)\s*\}\}", tag[0])):
            raise UsageError(f"{place}: of Liquid, only {{{{ env.NAME }}}} is supported.")
        if variable[1] not in os.environ:
            raise UsageError(f"{place}: the environment variable {variable[1]} is not set.")
        return os.environ[variable[1]]

    return re.sub(r"\{\{.*?\}\}|\{%.*?%\}", fill, text)
