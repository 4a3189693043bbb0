"""What the user has said about how the input writes its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.date_format import DateFormat, to_iso
from transforms.cast.parser import PADDING
from transforms.errors import UsageError


@dataclass(frozen=True)
class Spelling:
    date_formats: tuple[DateFormat, ...] = ()
    zone: tzinfo | None = None  # Of local times, both in the input and in columns without a zone.
    session_zone: tzinfo | None = None  # The database's own, which it too would assume for a time without an offset.

    @classmethod
    def of(cls, date_format: str | Sequence[str] = (), timezone: str | None = None) -> Self:
        patterns = [date_format] if isinstance(date_format, str) else date_format
        return cls(tuple(map(DateFormat.parse, patterns)), zone_named(timezone) if timezone else None)

    def to_iso(self, text: pa.Array) -> pa.Array:
        return to_iso(pc.ascii_trim(text, PADDING), self.date_formats) if self.date_formats else text


def zone_named(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([+-])([01][0-9]):?([0-5][0-9])", name):
        return timezone(timedelta(hours=int(offset[2]), minutes=int(offset[3])) * int(offset[1] + "1"))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"Unknown time zone {name!r}. Use a name such as UTC or Europe/Paris, or +09:00.") from None
