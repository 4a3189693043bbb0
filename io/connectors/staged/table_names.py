"""Reading a table's name as users write it."""

import re

from transforms.errors import UsageError

_NAME_PART = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'


def split_table_name(text: str) -> tuple[str | None, str]:
    """The schema, if one is given, and the name."""
    match = re.fullmatch(rf"(?:({_NAME_PART})\.)?({_NAME_PART})", text)
    if match is None:
        raise UsageError(
            f'The table is NAME or SCHEMA.NAME, with "quotes" around a part that holds a dot, not {text!r}.'
        )
    schema, name = (part[1:-1].replace('""', '"') if part and part[0] == '"' else part for part in match.groups())
    return schema, name
