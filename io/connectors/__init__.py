"""Sources and sinks for outside systems. Each is imported on first use, so a job starts without the others' drivers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from connectors.csv import CsvRead as CsvRead
    from connectors.griddb import GridDbRead as GridDbRead
    from connectors.griddb import GridDbWrite as GridDbWrite
    from connectors.http_json import HttpJsonRead as HttpJsonRead
    from connectors.json import JsonRead as JsonRead
    from connectors.kafka import KafkaRead as KafkaRead
    from connectors.kafka import KafkaWrite as KafkaWrite
    from connectors.opentsdb import OpenTsdbMapper as OpenTsdbMapper
    from connectors.opentsdb import OpenTsdbWrite as OpenTsdbWrite
    from connectors.parquet import ParquetRead as ParquetRead
    from connectors.postgres import PostgresWrite as PostgresWrite
    from connectors.postgres.read import PostgresRead as PostgresRead
    from connectors.rejects_read import RejectsRead as RejectsRead
    from connectors.sink import WriteResult as WriteResult
    from connectors.sql import SqlWrite as SqlWrite
    from connectors.summary import Summary as Summary
    from connectors.vertica import VerticaCopyWrite as VerticaCopyWrite

_MODULES = {
    "CsvRead": "csv",
    "GridDbRead": "griddb",
    "GridDbWrite": "griddb",
    "HttpJsonRead": "http_json",
    "JsonRead": "json",
    "KafkaRead": "kafka",
    "KafkaWrite": "kafka",
    "OpenTsdbMapper": "opentsdb",
    "OpenTsdbWrite": "opentsdb",
    "ParquetRead": "parquet",
    "PostgresRead": "postgres.read",
    "PostgresWrite": "postgres",
    "RejectsRead": "rejects_read",
    "SqlWrite": "sql",
    "Summary": "summary",
    "VerticaCopyWrite": "vertica",
    "WriteResult": "sink",
}
# The spelling that Beam's own connectors use.
_ALIASES = {f"ReadFrom{name.removesuffix('Read')}": name for name in _MODULES if name.endswith("Read")}
_ALIASES |= {f"WriteTo{name.removesuffix('Write')}": name for name in _MODULES if name.endswith("Write")}


def __getattr__(name: str) -> Any:
    name = _ALIASES.get(name, name)
    if name not in _MODULES:
        raise AttributeError(f"module 'connectors' has no attribute {name!r}")
    return getattr(import_module(f"connectors.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, *_ALIASES]
