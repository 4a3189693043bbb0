"""Reading Vertica's SQL into a plain form that patterns can match, and queries into PostgreSQL's."""

import re
from dataclasses import dataclass

from vertica_stand_in.wire import ServerError

_TOKEN = re.compile(
    r"""(?P<space>\s+|/\*\+\s*direct\s*\*/)|(?P<string>E'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*')|"""
    r"""(?P<name>"(?:[^"]|"")+")|(?P<number>\d+(?:\.\d+)?)|(?P<word>[^\W\d]\w*)|(?P<mark><>|<=|>=|\|\||[-+*=<>(),.;])""",
    re.IGNORECASE | re.DOTALL,
)
NAME = r"(?:@\d+|[^\W\d]\w*)"
TABLE = rf"(?:{NAME} \. )?{NAME}"
STRING = r"\$\d+"
TYPE = (
    r"(?:LONG )?(?:VARCHAR|VARBINARY)(?: \( \d+ \))?|CHAR(?: \( \d+ \))?|(?:NUMERIC|DECIMAL)(?: \( \d+(?: , \d+)? \))?|"
    r"(?:TIMESTAMPTZ|TIMESTAMP|TIMETZ|TIME)(?: \( \d \))?|INTERVAL|INTEGER|INT|BIGINT|SMALLINT|FLOAT|DOUBLE PRECISION|"
    r"BOOLEAN|DATE|UUID|IDENTITY"
)
_SYNONYMS = {"integer": "int", "bigint": "int", "smallint": "int", "double precision": "float", "decimal": "numeric"}
_DEFAULT_SIZES = {
    "varchar": "80", "varbinary": "80", "char": "1", "long varchar": "1048576", "long varbinary": "1048576",
    "numeric": "37,15",
}  # fmt: skip
_STORAGE = {"int": "bigint", "float": "float8", "identity": "bigint GENERATED ALWAYS AS IDENTITY"}
_BEFORE_BRACKET = re.compile(
    "COUNT|MAX|MIN|LOWER|LEFT|SUBSTR|COALESCE|OCTET_LENGTH|ROW_NUMBER|NOW|CAST|HEX_TO_BINARY|CURRENT_SESSION|CLOSE_SESSION|"
    "AND|OR|NOT|IN|ON|FROM|JOIN|USING|WHERE|OVER|VALUES|INSERT|SELECT|ALL|NUMERIC|TIMESTAMP|TIMESTAMPTZ"
)
_NOT_VERTICA = r"\b(?:RETURNING|DISTINCT ON|ON CONFLICT|LATERAL|TABLE|OVERRIDING|DO NOTHING|ONLY)\b"


@dataclass(frozen=True)
class Statement:
    """Its text has upper-case words and single spaces, with $n for a string and @n for a quoted name."""

    text: str
    values: list[str]

    def match(self, pattern):
        return re.fullmatch(pattern, self.text)

    def value(self, token):
        return self.values[int(token[1:])] if token[0] in "$@" else token.lower()

    def sql(self, fragment):
        """In PostgreSQL's spelling. Names are the same in any case, even in quotes."""

        def spell(token):
            value = self.value(token[0])
            return literal(value) if token[0][0] == "$" else identifier(value)

        return re.sub(r"[$@]\d+", spell, fragment)


@dataclass(frozen=True)
class Type:
    base: str
    size: str | None

    @classmethod
    def parse(cls, text):
        base, size = re.fullmatch(r"([a-z ]+?) ?(?:\(([\d, ]+)\))?", text.lower()).groups()
        base = _SYNONYMS.get(base, base)
        size = size.replace(" ", "") if size else _DEFAULT_SIZES.get(base)
        kind = cls(base, f"{size},0" if base == "numeric" and "," not in size else size)
        most = 1024 if base == "numeric" else 32_000_000 if base.startswith("long") else 65_000
        if size and int(size.partition(",")[0]) > most:
            raise ServerError("22023", f"Length for type {base} cannot exceed {most}")
        return kind

    def __str__(self):
        return f"{self.base.replace('identity', 'int')}({self.size})".removesuffix("(None)")

    @property
    def most_bytes(self):
        return int(self.size) if self.base.endswith(("char", "binary")) else None

    @property
    def storage(self):
        if self.most_bytes:
            return "bytea" if self.base.endswith("binary") else "text"
        return _STORAGE.get(self.base, str(self))


def statements(text):
    tokens, values, position = [], [], 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise syntax_error(text[position : position + 20])
        position = token.end()
        if token.lastgroup in ("string", "name"):
            tokens.append(f"{'$' if token.lastgroup == 'string' else '@'}{len(values)}")
            values.append(_unquoted(token[0]))
        elif token.lastgroup != "space":
            tokens.append(token[0].upper())
    return [Statement(each.strip(), values) for each in " ".join(tokens).split(";") if each.strip()]


def query(statement):
    """A SELECT, INSERT, UPDATE, DELETE or MERGE that both databases read alike."""
    text = statement.text
    for name in re.findall(r"(?<![@$\w])(?<!INTO )(?<!\. )([A-Z_]\w*) \(", text):
        if not _BEFORE_BRACKET.fullmatch(name):
            raise ServerError("42883", f"Function {name} does not exist")
    if foreign := re.search(_NOT_VERTICA, text):
        raise syntax_error(foreign[0])
    if text.startswith("MERGE") and re.search(rf"(?:SET|,) {NAME} \. {NAME} =", text):
        raise ServerError("42601", "MERGE: the columns to SET must be unqualified")

    def cast(found):
        if (kind := Type.parse(found[1])).most_bytes:
            raise ServerError("0A000", "The stand-in refuses a cast to a string type, which cuts values silently")
        return f" AS {kind.storage} )"

    text = re.sub(rf" AS ({TYPE}) \)", cast, text).replace("CURRENT_USER", "'dbadmin'")
    if order := re.search(r"ORDER BY [^()]+$", text):  # Vertica sorts a NULL integer first.
        text = text[: order.start()] + re.sub(r"(?= ,|$)", " NULLS FIRST", order[0])
    return statement.sql(text)


def items(text):
    """Split at the commas that no brackets enclose."""
    parts, depth = [[]], 0
    for token in text.split():
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return [" ".join(part) for part in parts]


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def identifier(name):
    if len(name.encode()) > 63:
        raise ServerError("42622", "The stand-in keeps names of up to 63 bytes, though Vertica allows 128")
    return '"' + name.lower().replace('"', '""') + '"'


def syntax_error(near):
    return ServerError("42601", f'Syntax error at or near "{near}"')


def _unquoted(token):
    if token[0] not in "Ee":
        return token[1:-1].replace(token[0] * 2, token[0])
    named = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(
        r"\\([0-7]{1,3})|\\(.)|'(')",
        lambda found: chr(int(found[1], 8)) if found[1] else found[3] or named.get(found[2], found[2]),
        token[2:-1],
    )
