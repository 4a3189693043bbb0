"""What `--input` can name. Each module has `source(options, runner, sink)`, which gives a transform of batches."""

import os
import re
from collections.abc import Sequence

from connectors import files
from transforms.errors import UsageError

BY_SCHEME = {"http": "http", "https": "http", "kafka": "kafka", "postgres": "postgres", "postgresql": "postgres"}
BY_SCHEME |= dict.fromkeys(["griddb", "griddb+http", "griddb+https"], "griddb")
FILE_FORMATS = {
    "csv": (".csv", ".tsv", ".psv", ".txt"),
    "json": (".json", ".jsonl", ".ndjson", ".geojson"),
    "parquet": (".parquet",),
}


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower() if "://" in url else ""


def choose_source(inputs: Sequence[str], file_format: str | None) -> str:
    """The name of the module that reads these inputs."""
    if file_format not in (None, *FILE_FORMATS):
        raise UsageError(f"--format is one of {', '.join(FILE_FORMATS)}, not {file_format!r}.")
    kinds = {BY_SCHEME.get(scheme_of(each)) or _format_of(each, file_format) for each in inputs}
    if len(kinds) > 1:
        raise UsageError(f"One load reads one kind of input, and these are {' and '.join(sorted(kinds))}.")
    return kinds.pop()


def _format_of(pattern: str, file_format: str | None) -> str:
    # Messages about files repeat their pattern, so a server's address must get no further.
    if re.search(r"(?i)://[^/]*:(?!\d+/).*@|(^|[ ?&;])(password|pwd) *=", pattern):
        raise UsageError(f"--input names files, or a URL that starts with one of these: {', '.join(BY_SCHEME)}.")
    if stated := file_format or _by_ending(pattern):
        return stated
    found = {_by_ending(file.path) for file in files.match_files([pattern])}
    if len(found) > 1 or (only := found.pop()) is None:
        raise UsageError(f"The names of {pattern} show no one format. Give --format={' or '.join(FILE_FORMATS)}.")
    return only


def _by_ending(path: str) -> str | None:
    name = os.path.splitext(path)[0] if files.InputFile(path, 0, 0).codec else path
    return next((kind for kind, endings in FILE_FORMATS.items() if name.lower().endswith(endings)), None)
