"""What `--output` can name. Each module has `destination(options, runner, rejects) -> Output`."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from connectors.sink import Sink
from pipelines.options import Options
from pipelines.sources import scheme_of
from transforms.errors import UsageError
from transforms.names import fold

# With no scheme it is libpq's connection string, or `local`.
BY_SCHEME = {"": "postgres", "postgres": "postgres", "postgresql": "postgres"}
BY_SCHEME |= dict.fromkeys(["sqlite", "mysql", "mariadb", "mssql", "oracle"], "sql")
BY_SCHEME |= {"vertica": "vertica", "kafka": "kafka", "griddb": "griddb", "opentsdb": "opentsdb"}
_TABLE_OPTIONS = (
    *("mode", "key", "commit", "load_id", "only_new_files", "new_columns", "missing_columns", "allow_empty"),
    *("types", "date_format", "timezone"),
)


@dataclass(frozen=True)
class Output:
    sink: Sink
    closing_lines: Callable[[], Iterable[str]] = tuple  # Printed after a load that succeeded.
    wants_types: Callable[[], bool] = bool  # Whether CSV text should be given types before it arrives.


def choose_destination(url: str | None) -> str:
    """The name of the module that writes there."""
    scheme = scheme_of(url or "").partition("+")[0]
    if not scheme.isalnum():
        scheme = ""  # A connection string with a URL among its values.
    if scheme not in BY_SCHEME:
        if scheme in entry_points(group="sqlalchemy.dialects").names:
            return "sql"
        raise UsageError(f"--output cannot start with {scheme}://. These can: {', '.join(filter(None, BY_SCHEME))}.")
    return BY_SCHEME[scheme]


def table_name(options: Options) -> str:
    inputs = options.input or [""]
    # Only the path, since the rest of an address may hold secrets.
    path = re.sub(r"(?i)^(?:https?|kafka|griddb[+a-z]*)://[^/?]*([^?]*).*", r"\1", inputs[0])
    from_file = "" if len(inputs) > 1 or options.query else fold(re.split(r"[.*?\[]", os.path.basename(path))[0])
    if not (table := options.pick("table").get("table") or options.input_table or from_file):
        raise UsageError("Name the table with --table.")
    return str(table)


def table_options(options: Options) -> dict[str, Any]:
    """The keyword arguments that all table sinks take."""
    return ({"commit": "chunk"} if options.follow else {}) | options.pick(*_TABLE_OPTIONS) | {"raise_on_refusal": False}
