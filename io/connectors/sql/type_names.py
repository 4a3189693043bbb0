"""Reading the type names of other databases as the standard ones."""

import re

from transforms.column_types import BYTES, ColumnType, Kind

_STANDARD = {
    "boolean": "boolean bool",
    "smallint": "smallint tinyint int2",
    "integer": "integer int mediumint int4",
    "bigint": "bigint int8",
    "real": "real float4",
    "double precision": "double_precision double float float8",
    "numeric{}": "numeric decimal number",
    "date": "date",
    "timestamp{} without time zone": "timestamp datetime datetime2 timestamp_without_time_zone",
    "timestamp{} with time zone": "timestamptz timestamp_with_time_zone",
    "text": "text tinytext mediumtext longtext clob ntext",
    "character varying{}": "varchar nvarchar varchar2 char nchar character character_varying",
    "bytea": "bytea blob tinyblob mediumblob longblob binary varbinary",
    "jsonb": "json jsonb",
}
_TEMPLATES = {name.replace("_", " "): template for template, names in _STANDARD.items() for name in names.split()}
_MODIFIERS = re.compile(r" ?\((\d+)(?:, ?(\d+))?\)")
_ATTRIBUTES = re.compile(r" (?:character set|collate|zerofill)\b.*")


def standard_type(declared: str) -> ColumnType | None:
    """None for a name that is not known here."""
    text = _ATTRIBUTES.sub("", " ".join(declared.lower().split()))
    template, modifiers = _TEMPLATES.get(_MODIFIERS.sub("", text)), _MODIFIERS.search(text)
    if template is None:
        return None
    return ColumnType.named(template.format(f"({','.join(filter(None, modifiers.groups()))})" if modifiers else ""))


def other_type(declared: str) -> ColumnType:
    """A type whose values travel as text, for the database to convert."""
    return ColumnType(declared, Kind.OTHER, BYTES.storage)
