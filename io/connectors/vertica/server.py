"""Where the server is, and how to reach it."""

from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from connectors import secrets
from connectors.secrets import SecretReference
from transforms.errors import UsageError

_DEFAULTS: dict[str, Any] = {"host": "localhost", "port": 5433, "database": "vdb"}
_TLS_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
_IN_QUERY = ("tlsmode", "tls_cafile", "tls_certfile", "tls_keyfile", "backup_server_node", "connection_load_balance")
_MALFORMED = (
    "The Vertica URL is malformed. It looks like vertica://user@host:5433/database, "
    "with any @, /, ?, # or % in a password written as %40, %2F, %3F, %23 or %25."
)


@dataclass(frozen=True)
class Server:
    parameters: dict[str, Any] = field(repr=False)  # As vertica-python names them.
    password: SecretReference | None = field(repr=False)

    @classmethod
    def at(cls, url: str | None, password: SecretReference | None, **given: Any) -> Self:
        """What is given by name counts for more than the URL."""
        if password is not None:
            secrets.check_reference(password)
        parameters = _DEFAULTS | (parse_url(url) if url else {})
        parameters |= {name: value for name, value in given.items() if value is not None}
        if not parameters.get("user"):
            raise UsageError("Name the Vertica user, as in vertica://dbadmin@host/database.")
        # The client's own default would pass over the certificate that the user took the trouble to name.
        parameters.setdefault("tlsmode", "verify-full" if "tls_cafile" in parameters else "prefer")
        if parameters["tlsmode"] not in _TLS_MODES:
            raise UsageError(f"tlsmode is one of {', '.join(_TLS_MODES)}, not {parameters['tlsmode']!r}.")
        if parameters["tlsmode"].startswith("verify") != ("tls_cafile" in parameters):
            raise UsageError("tls_cafile and a tlsmode of verify-ca or verify-full go together. Give both or neither.")
        nodes = parameters.get("backup_server_node", [])
        parameters["backup_server_node"] = list(map(_node, nodes.split(",") if isinstance(nodes, str) else nodes))
        return cls(parameters, password)

    def __str__(self) -> str:
        return "{user}@{host}:{port}/{database}".format_map(self.parameters)

    def with_password(self) -> dict[str, Any]:
        return self.parameters | ({} if self.password is None else {"password": secrets.resolve(self.password)})


def parse_url(url: str) -> dict[str, Any]:
    """The client's own parser leaves a password's escapes in, and drops backup nodes and mistaken values."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:  # Its message may repeat part of a password.
        raise UsageError(_MALFORMED) from None
    if parts.scheme != "vertica" or parts.netloc.count("@") > 1 or "@" in parts.path + parts.query or parts.fragment:
        raise UsageError(_MALFORMED)
    query: dict[str, Any] = dict(parse_qsl(parts.query))
    if unknown := [name for name in query if name not in _IN_QUERY]:
        raise UsageError(f"The Vertica URL cannot have {unknown[0]!r}. It can have: {', '.join(_IN_QUERY)}.")
    if balance := query.get("connection_load_balance"):
        if balance not in ("true", "false"):
            raise UsageError(f"connection_load_balance is true or false, not {balance!r}.")
        query["connection_load_balance"] = balance == "true"
    address = {"host": parts.hostname, "user": parts.username, "password": parts.password, "database": parts.path[1:]}
    return {name: unquote(value) for name, value in address.items() if value} | ({"port": port} if port else {}) | query


def _node(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname:
            return parts.hostname, parts.port or 5433
    except ValueError:
        pass
    raise UsageError(f"A backup_server_node is HOST or HOST:PORT, not {text!r}.")
