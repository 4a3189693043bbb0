"""Names and text in Vertica's SQL. Its client quotes no names."""

from dataclasses import dataclass
from typing import Self

from connectors.staged.table_names import split_table_name
from transforms.errors import UsageError

_LONGEST_NAME_BYTES = 128


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A backslash needs the E form, which reads the same whatever the session's STANDARD_CONFORMING_STRINGS."""
    escaped = "".join(f"\\{ord(char):03o}" if char < " " or char == "\\" else char for char in text)
    return ("'" if escaped == text else "E'") + escaped.replace("'", "''") + "'"


def named(column: str, name: str) -> str:
    """The condition that a catalog's column has this name. Vertica ignores the case of names, even in quotes."""
    return f"LOWER({column}) = LOWER({literal(name)})"


@dataclass(frozen=True)
class TableName:
    schema: str
    name: str

    @classmethod
    def parse(cls, text: str, schema: str | None) -> Self:
        own_schema, name = split_table_name(text)
        if own_schema and schema and own_schema.lower() != schema.lower():
            raise UsageError(f"The table {text!r} is not in the schema {schema!r}. Name the schema only once.")
        table = cls(own_schema or schema or "public", name)
        if max(len(table.schema.encode()), len(name.encode())) > _LONGEST_NAME_BYTES:
            raise UsageError(f"Vertica's names have at most {_LONGEST_NAME_BYTES} bytes, so {table} is too long.")
        return table

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    @property
    def in_catalog(self) -> str:
        return f"{named('table_schema', self.schema)} AND {named('table_name', self.name)}"

    def beside(self, name: str) -> "TableName":
        return TableName(self.schema, name)
