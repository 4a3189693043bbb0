"""The `json_payload` option.

The text is parsed here rather than by the server's fjsonparser, which drops unknown keys, turns empty strings into
NULL, and cuts or nulls long ones, all without a word.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from transforms.arrow_values import standardize, to_json
from transforms.batch import lines_of, origin_of, without_lines
from transforms.json import parse_records
from transforms.json.values import json_rows
from transforms.paths import Flattening
from transforms.rejects import Reject
from transforms.rows import Row
from transforms.step import Applied, AppliedToRows, Step


class JsonPayload(Step):
    """Puts the keys of the JSON object in each row's first column in the place of the row. It flattens objects."""

    def apply(self, batch: pa.RecordBatch) -> Applied:
        data = without_lines(batch)
        texts = data.column(0) if data.num_columns else pa.nulls(len(batch))
        if not pa.types.is_binary(texts.type):
            texts = standardize(texts, "the payload")[0].cast(pa.string())
        return parse_records(texts.fill_null("null"), lines_of(batch), origin_of(batch), Flattening())

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        texts = pa.array([_text(next(iter(row.values()), None)) for row in rows], pa.binary())
        applied = parse_records(texts, pa.array(np.arange(len(rows))), None, Flattening())
        outcomes: dict[int | None, list[Row] | Reject] = {
            each["line"]: each | {"line": None} for each in applied.rejects
        }
        for place, row in zip(lines_of(applied.batch).to_pylist(), json_rows(applied.batch), strict=True):
            found = outcomes.setdefault(place, [])
            assert isinstance(found, list)
            found.append(row)
        return AppliedToRows([outcomes.get(place, []) for place in range(len(rows))])


def _text(payload: object) -> bytes:
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else to_json(payload)).encode(errors="surrogatepass")
