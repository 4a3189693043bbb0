"""Finding a feed's next page."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Self
from urllib.parse import parse_qs, quote, unquote_plus, urljoin, urlsplit

import msgspec
from requests.utils import parse_header_links

from connectors.endpoint import shown
from connectors.http import Reply
from transforms.errors import LoadError, UsageError
from transforms.paths import Path, dotted, parse_path

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_STYLES = re.compile(r"(?P<style>link|none|next|cursor|page)(?::(?P<first>[^:]+))?(?::(?P<second>[^:]+))?")
_ARGUMENTS = {"link": 0, "none": 0, "next": 1, "cursor": 2, "page": 1}
_LAST_PAGE = (b"null", b"false", b'""', b"0")


@dataclass(frozen=True)
class Paging:
    style: str
    field: Path = ()
    parameter: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _STYLES.fullmatch(text)
        if not found or text.count(":") != _ARGUMENTS[found["style"]]:
            raise UsageError(
                f"paging is link, none, next:FIELD, cursor:FIELD:PARAMETER or page:PARAMETER, not {text!r}."
            )
        if found["style"] == "page":
            return cls("page", parameter=found["first"])
        return cls(found["style"], parse_path(found["first"]), found["second"] or "")

    def first(self, url: str) -> str:
        is_numbered = self.style != "page" or self.parameter in parse_qs(urlsplit(url).query)
        return url if is_numbered else _with_parameter(url, self.parameter, "1")

    def after(self, url: str, reply: Reply, body: IO[bytes], records: int, notes: set[str]) -> str | None:
        """None after the last page."""
        if self.style == "page":
            number = parse_qs(urlsplit(url).query)[self.parameter][-1]
            if not number.isdecimal():
                raise LoadError(f"The parameter {self.parameter} of {shown(url)} is not a page's number.")
            return _with_parameter(url, self.parameter, str(int(number) + 1)) if records else None
        if self.style == "cursor":
            cursor = self._field_of(body, url, notes)
            following = cursor and _with_parameter(url, self.parameter, cursor)
        else:
            link = self._field_of(body, url, notes) if self.style == "next" else self._link_of(reply)
            following = link and _resolved(link, reply.url)
        # Some feeds point at themselves once they have nothing more.
        return None if following == url and not records else following

    def _link_of(self, reply: Reply) -> str | None:
        links = parse_header_links(reply.headers.get("Link", "")) if self.style == "link" else []
        return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)

    def _field_of(self, body: IO[bytes], url: str, notes: set[str]) -> str | None:
        body.seek(0)
        value = body.read().removeprefix(codecs.BOM_UTF8) or b"null"  # The status 204 has no body.
        try:
            for key in self.field:
                value = b"null" if value == b"null" else bytes(_members(value)[key])
            if value[:1] in b"{[t":
                raise msgspec.DecodeError
            return None if value in _LAST_PAGE else msgspec.json.decode(value) if value[:1] == b'"' else value.decode()
        except KeyError:
            notes.add(f"Paging ended at a page that has no {dotted(self.field)}.")
            return None
        except (msgspec.DecodeError, RecursionError):
            raise LoadError(f"{shown(url)} has neither text nor a number at {dotted(self.field)}.") from None


def _resolved(link: str, base: str) -> str:
    with suppress(ValueError):
        if urlsplit(url := urljoin(base, link)).scheme in ("http", "https"):
            return url
    raise LoadError(f"The next page of {shown(base)} is not at an HTTP address.")


def _with_parameter(url: str, name: str, value: str) -> str:
    """The other parameters keep their spelling, which a signature may cover."""
    parts = urlsplit(url)
    others = [each for each in parts.query.split("&") if each and unquote_plus(each.partition("=")[0]) != name]
    return parts._replace(query="&".join([*others, f"{quote(name, safe='[]')}={quote(value, safe='')}"])).geturl()
