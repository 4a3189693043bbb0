"""Reading and writing instants by Ruby's strftime patterns."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.columns import cast
from transforms.cast.parser import Cast, keep
from transforms.cast.spelling import Spelling
from transforms.column_types import TIMESTAMP, TIMESTAMPTZ
from transforms.errors import UsageError

EPOCH_SECONDS = "%s"
_DIRECTIVE = re.compile(r"(%[-:]?\d?.?)")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_READ_AS = {"%e": "%d", "%-d": "%d", "%-m": "%m", "%k": "%H", "%-H": "%H", "%:z": "%z", "%Z": "%z"}
_FRACTION = re.compile(r"%L|%([1-9]?)N")
_WRITTEN_AS_IN_C = re.compile("%[YymbBdejaAHIpMS%]")


def wall_clock(instants: pa.Array, zone: tzinfo) -> Cast:
    """Each instant as the zone's clocks showed it, by the offset of its own day."""
    in_utc = _in_calendar(instants.view(TIMESTAMP.storage))
    if (offset := zone.utcoffset(None)) is not None:
        local = _in_calendar(pc.add(in_utc, pa.scalar(offset, pa.duration("us"))))
    else:
        local = cast(
            pc.binary_join_element_wise(in_utc.cast(pa.string()), "Z", ""), TIMESTAMP, Spelling(zone=zone)
        ).values
    lost = pc.indices_nonzero(pc.and_(instants.is_valid(), local.is_null())).to_pylist()
    return Cast(local, dict.fromkeys(lost, f"The time is not in the years 1 to 9999 in {zone}."))


def _in_calendar(times: pa.Array) -> pa.Array:
    inside = pc.and_(pc.greater_equal(times, datetime.min), pc.less_equal(times, datetime.max))
    return keep(times, inside) if inside.false_count else times


@dataclass(frozen=True)
class RubyPattern:
    text: str
    zone: tzinfo

    def spelling(self) -> Spelling:
        """For reading. It takes ISO times too, and an offset in a value counts for more than the zone."""
        parts = ["%f" if _FRACTION.fullmatch(part) else _READ_AS.get(part, part) for part in self._parts()]
        return replace(Spelling.of("".join(parts)), zone=self.zone)

    def read(self, text: pa.Array) -> Cast:
        return cast(text, TIMESTAMPTZ, self.spelling())

    def write(self, instants: pa.Array) -> Cast:
        clock = wall_clock(instants, self.zone)
        local = clock.values
        seconds = pc.floor_temporal(local, unit="second")
        pieces: list[pa.Array | str] = [pc.if_else(local.is_valid(), "", pa.scalar(None, pa.string()))]
        for part in self._parts():
            if fraction := _FRACTION.fullmatch(part):
                digits = pc.ascii_lpad(pc.subtract(local, seconds).cast(pa.int64()).cast(pa.string()), 6, "0")
                count = 3 if part == "%L" else int(fraction[1] or 9)
                pieces.append(pc.utf8_slice_codeunits(pc.ascii_rpad(digits, 9, "0"), 0, count))
            elif part in ("%z", "%:z"):
                pieces.append(_offsets(pc.subtract(local, instants.view(TIMESTAMP.storage)), ":" * (part == "%:z")))
            elif part == EPOCH_SECONDS:
                pieces.append(whole_seconds(instants).cast(pa.string()))
            elif _WRITTEN_AS_IN_C.fullmatch(part):
                pieces.append(pc.strftime(seconds.cast(pa.timestamp("s")), part))
            elif part.startswith("%"):
                raise UsageError(f"The timestamp format {self.text!r} has {part}, which cannot be written.")
            else:
                pieces.append(part)
        return Cast(pc.binary_join_element_wise(*pieces, ""), clock.faults)

    def _parts(self) -> list[str]:
        return _DIRECTIVE.split(_DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), self.text))


def whole_seconds(instants: pa.Array) -> pa.Array:
    return pc.floor_temporal(instants.view(TIMESTAMP.storage), unit="second").cast(pa.timestamp("s")).view(pa.int64())


def _offsets(durations: pa.Array, separator: str) -> pa.Array:
    minutes = pc.divide(durations.view(pa.int64()), 60_000_000).dictionary_encode()
    spelled = [
        f"{'-' if each < 0 else '+'}{abs(each) // 60:02}{separator}{abs(each) % 60:02}"
        for each in minutes.dictionary.to_pylist()
    ]
    return pa.array(spelled, pa.string()).take(minutes.indices)
