"""Statements that define tables, each as the PostgreSQL statements that stand for it."""

import re
import secrets
from datetime import UTC, datetime

from vertica_stand_in.grammar import NAME, STRING, TABLE, TYPE, Type, identifier, items, literal, syntax_error
from vertica_stand_in.wire import ServerError

_MOST_ROW_BYTES = 32_768_000
_CATALOG_LOCK = "SELECT pg_advisory_xact_lock(1)"
_KEY = r"(PRIMARY KEY|UNIQUE)(?: \( ([^()]+) \))?(?: (ENABLED|DISABLED))?"
_CONSTRAINT = rf"NOT NULL|NULL|DEFAULT (?:{STRING}|(?:- )?[\d.]+|TRUE|FALSE|NOW \( \))|ENCODING \w+|{_KEY}"
_PROJECTION = rf"(?: ORDER BY {NAME}(?: , {NAME})*)?(?: SEGMENTED BY HASH \( {NAME}(?: , {NAME})* \) ALL NODES)?"
_ALIKE = (
    rf"DROP TABLE (?:IF EXISTS )?{TABLE}(?: CASCADE)?|TRUNCATE TABLE {TABLE}|CREATE (?:SCHEMA|ROLE) {NAME}|"
    rf"DROP (?:SCHEMA|ROLE) {NAME}(?: CASCADE)?|GRANT [A-Z ,]+ ON {TABLE} TO {NAME}"
)


def translate(statement, exists):
    """None if it is not such a statement."""
    if statement.match(_ALIKE):
        return [statement.sql(statement.text)]
    if found := statement.match(rf"CREATE TABLE (IF NOT EXISTS )?({TABLE}) \( (.+?) \){_PROJECTION}"):
        return _create(statement, statement.sql(found[2]), items(found[3]), exists if found[1] else None)
    if found := statement.match(rf"ALTER TABLE ({TABLE}) ADD COLUMN (.+)"):
        table = statement.sql(found[1])
        definition, comment, _ = _column(statement, table, found[2])
        return [f"ALTER TABLE {table} ADD {definition}", comment]
    if found := statement.match(rf"ALTER TABLE ({TABLE}(?: , {TABLE})*) RENAME TO ({NAME}(?: , {NAME})*)"):
        pairs = zip(items(found[1]), items(found[2]), strict=True)
        return [statement.sql(f"ALTER TABLE {old} RENAME TO {new}") for old, new in pairs]
    return None


def _create(statement, table, parts, exists):
    keys = [key for part in parts if (key := re.fullmatch(_KEY, part))]
    columns = [_column(statement, table, part) for part in parts if not re.fullmatch(_KEY, part)]
    if sum(kind.most_bytes or 8 for _, _, kind in columns) > _MOST_ROW_BYTES:
        raise ServerError("54000", f"Row size exceeds the maximum of {_MOST_ROW_BYTES}")
    body = [definition for definition, _, _ in columns] + [statement.sql(_key(key, key[2])) for key in keys]
    yield _CATALOG_LOCK
    if not (exists and exists(table)):
        yield f"CREATE TABLE {table} ({', '.join(body)})"
        yield f"COMMENT ON TABLE {table} IS '{datetime.now(UTC)}'"
        yield from (comment for _, comment, _ in columns)


def _column(statement, table, text):
    if not (found := re.fullmatch(rf"({NAME}) ({TYPE})((?: (?:{_CONSTRAINT}))*)", text)):
        raise syntax_error(statement.sql(text))
    spelled, kind = statement.value(found[1]), Type.parse(found[2])
    name = identifier(spelled)
    constraints = re.sub(_KEY, lambda key: _key(key, found[1], inline=True), re.sub(r"ENCODING \w+", "", found[3]))
    definition = f"{name} {kind.storage} {statement.sql(constraints)}"
    if kind.most_bytes:
        definition += f" CONSTRAINT too_long_{secrets.token_hex(4)} CHECK (octet_length({name}) <= {kind.most_bytes})"
    comment = literal(f"{spelled}\n{kind}")
    return definition, f"COMMENT ON COLUMN {table}.{name} IS {comment}", kind


def _key(key, columns, *, inline=False):
    if key[3] == "ENABLED":
        return key[1] if inline else f"{key[1]} ({columns})"
    if key[1] == "UNIQUE":
        return "CHECK (true)"
    return f"{'NOT NULL' * inline} CONSTRAINT unenforced_primary_key CHECK (num_nulls({columns}) = 0)"
