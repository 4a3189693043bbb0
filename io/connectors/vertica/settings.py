"""The options that only Vertica has."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import tzinfo
from typing import Any, Self

from connectors.vertica.type_names import check_definition
from transforms.cast.ruby_pattern import RubyPattern
from transforms.cast.spelling import zone_named
from transforms.errors import UsageError
from transforms.value_types import VALUE_TYPES

DEFAULT_TIMESTAMP_FORMAT = "%Y-%m-%d %H:%M:%S %z"


@dataclass(frozen=True)
class ColumnOptions:
    type: str | None = None
    value_type: str | None = None
    timestamp_format: str | None = None
    timezone: str | None = None

    @classmethod
    def checked(cls, column: str, given: Any) -> Self:
        known = [each.name for each in fields(cls)]
        if not isinstance(given, Mapping):
            raise UsageError(f"column_options for {column!r} must be a mapping, such as {{'type': 'INT'}}.")
        for key, value in given.items():
            if key not in known:
                raise UsageError(
                    f"column_options for {column!r} cannot have {key!r}. They can have: {', '.join(known)}."
                )
            if not isinstance(value, str | None):
                raise UsageError(f"The {key} of column {column!r} must be text, not {value!r}. Put it in quotes.")
        options = cls(**given)
        if options.type is not None:
            check_definition(column, options.type)
        if options.value_type is not None:
            one_of(f"The value_type of column {column!r}", options.value_type, *VALUE_TYPES, any_case=False)
        zone_named(options.timezone or "UTC")
        return options

    def pattern(self, default_zone: tzinfo) -> RubyPattern:
        zone = zone_named(self.timezone) if self.timezone else default_zone
        return RubyPattern(self.timestamp_format or DEFAULT_TIMESTAMP_FORMAT, zone)


@dataclass(frozen=True)
class Settings:
    recreate: bool  # The load makes a new table, which takes the place of any old one.
    copy_mode: str
    pool: int | None
    abort_on_error: bool
    compress: str
    reject_on_materialized_type_error: bool
    zone: tzinfo
    columns: Mapping[str, ColumnOptions]
    resource_pool: str | None
    write_timeout: float | None
    staging_schema: str | None

    def __post_init__(self) -> None:
        if self.pool is not None and self.pool < 1:
            raise UsageError(f"pool is at least 1, not {self.pool}.")
        if self.write_timeout is not None and self.write_timeout <= 0:
            raise UsageError(f"write_timeout is a positive number of seconds, not {self.write_timeout}.")

    @property
    def hint(self) -> str:
        return " /*+ direct */" if self.copy_mode == "DIRECT" else ""


def one_of(option: str, given: str, *allowed: str, any_case: bool = True) -> str:
    for each in allowed:
        if each == given or (any_case and each.lower() == given.lower()):
            return each
    raise UsageError(f"{option} is one of {', '.join(allowed)}, not {given!r}.")
