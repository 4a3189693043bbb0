"""Reading the ini file: each model's database and locations."""

import configparser
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipelines.dbfetch.model import Model, read_model
from transforms.errors import UsageError


@dataclass(frozen=True)
class Location:
    id: str
    place: str  # The file and section, as messages show them.
    url: str | None = field(repr=False)
    bearer: str | None = field(repr=False)
    ssl_verify: bool
    mqtt: str | None = field(repr=False)
    mqtt_ca: str | None
    mqtt_escape_q: bool
    title: str
    output: str
    tz_offset: float


@dataclass(frozen=True)
class Feed:
    name: str
    place: str
    model: Model
    connection: str = field(repr=False)
    locations: tuple[Location, ...]
    public_html: str
    records: str | None
    paging: str


class Ini:
    def __init__(self, path: str, models: str) -> None:
        self._path = path
        self._models = models
        self._sections = configparser.ConfigParser(interpolation=None)
        try:
            with open(path, encoding="utf-8-sig") as file:
                self._sections.read_file(file)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Name the ini file with -c.") from None
        except UnicodeError:
            raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from None
        except (configparser.DuplicateSectionError, configparser.DuplicateOptionError) as error:
            raise UsageError(f"{path}, line {error.lineno} repeats an earlier section or key. Remove one.") from None
        except configparser.ParsingError as error:  # Its own message quotes the line, which may hold a password.
            line = getattr(error, "lineno", None) or error.errors[0][0]
            raise UsageError(f"{path}, line {line} is neither a [section] nor a key = value inside one.") from None

    @property
    def names(self) -> list[str]:
        """Of the models. `[mqtt]` belongs to dbfetch's subscriber."""
        sections = [name for name in self._sections.sections() if "-location-" not in name and name != "mqtt"]
        return [name for name in sections if {"connection", "locations"} & set(self._sections[name])]

    def feeds(self, names: Sequence[str]) -> list[Feed]:
        """By default all."""
        chosen = [name for each in names for name in _listed(each)] or self.names
        if not chosen:
            raise UsageError(f"{self._path} has no section for a model, with its connection and locations.")
        return [self.feed(name) for name in dict.fromkeys(chosen)]

    def feed(self, name: str) -> Feed:
        if not self._sections.has_section(name):
            raise UsageError(f"{self._path} has no section [{name}]. Its models are: {', '.join(self.names)}.")
        section, place = self._sections[name], f"{self._path}, [{name}]"
        ids = _listed(section.get("locations", ""))
        if not section.get("connection") or not ids:
            raise UsageError(f"{place} lacks {'connection' if ids else 'locations'}. Add it.")
        locations = tuple(self._location(name, each) for each in ids)
        folder = section.get("public_html") or "public_html"
        model, paging = read_model(self._models, name), section.get("paging") or "none"
        return Feed(name, place, model, section["connection"], locations, folder, section.get("records"), paging)

    def _location(self, model: str, location_id: str) -> Location:
        # The first spelling is that of dbfetch's code, and the second that of its manual.
        names = [f"{prefix}-location-{location_id}" for prefix in (model, "dbfetch")]
        if (name := next(filter(self._sections.has_section, names), None)) is None:
            raise UsageError(f"{self._path}, [{model}] has the location {location_id}, but [{names[0]}] is missing.")
        section, place = self._sections[name], f"{self._path}, [{name}]"
        try:
            tz_offset = float(section.get("tz_offset") or 0)
            if not -24 <= tz_offset <= 24:
                raise ValueError
        except ValueError:
            raise UsageError(f"{place}: tz_offset is a number of hours, such as -5.") from None
        return Location(
            id=location_id,
            place=place,
            url=section.get("url"),
            bearer=section.get("bearer") or None,
            ssl_verify=section.get("ssl_verify") != "false",
            mqtt=section.get("mqtt") or None,
            mqtt_ca=section.get("mqtt_ca") or None,
            mqtt_escape_q=bool(section.get("mqtt_escape_q")),
            title=section.get("title") or f"Location {location_id}",
            output=section.get("output") or f"{model}-{location_id}",
            tz_offset=tz_offset,
        )


def _listed(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
