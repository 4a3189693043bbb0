"""Finding the payloads of messages that are in Connect's envelope."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_OPENING = r'^\s*\{\s*"(schema|payload)"\s*:'
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class _Frame:
    """An envelope's text without its payload. A producer repeats it, so other messages are only compared with it."""

    before: bytes
    after: bytes
    schema: dict[str, Any] | None

    @classmethod
    def of(cls, message: bytes) -> Self | None:
        try:
            members = _members(message)
            schema = json.loads(bytes(members["schema"]), parse_float=str)
        except (msgspec.DecodeError, KeyError, ValueError, RecursionError):
            return None
        if set(members) != {"schema", "payload"} or not (schema is None or (type(schema) is dict and "type" in schema)):
            return None
        payload = bytes(members["payload"])
        is_first = re.match(rb'\s*\{\s*"payload"\s*:\s*', message)
        start = is_first.end() if is_first else len(message.rstrip()[:-1].rstrip()) - len(payload)
        if message[start : start + len(payload)] != payload:  # A key is given twice.
            return None
        return cls(message[:start], message[start + len(payload) :], schema)


def runs(messages: pa.Array) -> Iterator[tuple[slice, pa.Array, dict[str, Any] | None]]:
    """In order, each run of messages that have one schema or none: its rows, their payloads and the schema."""
    frames: list[_Frame | None] = [None]
    kinds = np.zeros(len(messages), np.intp)
    is_plain = _all_start_like_a_plain_first(messages)
    pending = kinds[:0] if is_plain else pc.indices_nonzero(pc.match_substring_regex(messages, _OPENING)).to_numpy()
    while len(pending):
        if frame := _Frame.of(messages[pending[0]].as_py()):
            rest = messages if len(pending) == len(messages) else messages.take(pending)
            fits = pc.and_(pc.starts_with(rest, frame.before), pc.ends_with(rest, frame.after))
            same = fits.to_numpy(zero_copy_only=False)
            kinds[pending[same]], pending = len(frames), pending[~same]
            frames.append(frame)
        else:
            pending = pending[1:]
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(kinds)) + 1).tolist(), len(messages)]):
        frame, texts = frames[kinds[start]], messages[start:end]
        payloads = pc.binary_slice(texts, len(frame.before), -len(frame.after)) if frame else texts
        yield slice(start, end), payloads, frame.schema if frame else None


def _all_start_like_a_plain_first(messages: pa.Array) -> bool:
    """It spares the usual topic a regular expression on each message."""
    opening = re.match(rb'\{"(?!schema"|payload")[^"]*"', messages[0].as_py())
    return bool(opening and not pc.starts_with(messages, opening[0]).false_count)
