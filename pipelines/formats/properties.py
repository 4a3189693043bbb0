"""Java's properties files."""

import re
from pathlib import Path

from transforms.errors import UsageError

_ENTRY = re.compile(r"((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


class Properties:
    """Remembers which settings were asked for, so that none that matters is passed over without a word."""

    def __init__(self, path: str) -> None:
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            text = data.decode("utf-8-sig")
        except UnicodeError:
            text = data.decode("latin-1")  # As Java reads it.
        self.path = path
        self._values = parse(text)
        self._asked: set[str] = set()

    def get(self, name: str, default: str = "") -> str:
        self._asked.add(name)
        return self._values.get(name, "").strip() or default

    def require(self, name: str) -> str:
        if not (value := self.get(name)):
            raise UsageError(f"{self.path} needs the setting {name}.")
        return value

    def choose(self, name: str, *allowed: str) -> str:
        """The first is the default. A class may have any package."""
        value = self.get(name, allowed[0]).rpartition(".")[2]
        if (chosen := next((each for each in allowed if each.lower() == value.lower()), None)) is None:
            raise UsageError(f"{self.path}: {name} can be {' or '.join(allowed)}, but not {self.get(name)}.")
        return chosen

    def seconds(self, name: str, default: int) -> float:
        if not (value := self.get(name, str(default))).isdecimal():
            raise UsageError(f"{self.path}: {name} is a number of milliseconds, unlike {value}.")
        return int(value) / 1000

    def listed(self, name: str) -> list[str]:
        return [each.strip() for each in self.get(name).split(",") if each.strip()]

    def unasked(self) -> list[str]:
        return [name for name, value in self._values.items() if name not in self._asked and value.strip()]


def parse(text: str) -> dict[str, str]:
    values, pending = {}, ""
    for line in [*re.split(r"\r\n?|\n", text), ""]:
        line = line.lstrip(" \t\f")
        if not pending and line.startswith(("#", "!")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending += line[:-1]
            continue
        if (entry := _ENTRY.match(pending + line)) and entry[1]:
            values[_unescaped(entry[1])] = _unescaped(entry[2])
        pending = ""
    return values


def _unescaped(text: str) -> str:
    units = re.sub(
        r"\\(?:u([0-9a-fA-F]{4})|(.))",
        lambda escape: chr(int(escape[1], 16)) if escape[1] else _ESCAPES.get(escape[2], escape[2]),
        text,
    )
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
