"""Connecting to PostgreSQL, and making sense of its errors."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict

from connectors import secrets
from connectors.secrets import SecretReference
from transforms.errors import LoadError, UsageError

Connection = psycopg.Connection[tuple[Any, ...]]

LOCK_WAIT = "2min"
_CONNECT_SECONDS = 10
# Connection trouble, a server going down or up, too many connections, a deadlock, a serialization failure.
_TRANSIENT_STATES = ("08", "57P01", "57P02", "57P03", "53300", "40P01", "40001")
# Staging needs no wait for the disk: publish counts its rows, and its own commit flushes all before it.
_SETTINGS = f"""
    SET DateStyle = ISO; SET extra_float_digits = 3; SET synchronous_commit = off; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config(name, '{LOCK_WAIT}', false) FROM pg_settings WHERE name = 'lock_timeout' AND setting = '0';
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6;
    SELECT set_config(name, '2s', false) FROM pg_settings
        WHERE name = 'client_connection_check_interval' AND version() ~ 'linux'
"""
# Each end notices that the other is gone, or a dead network would hang the load and a killed load would keep its locks.
# A send may rightly stall for as long as a lock is waited for.
_LIVENESS = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3, "tcp_user_timeout": 180_000}
_reached: set[str] = set()


@dataclass(frozen=True)
class Server:
    parameters: dict[str, Any] = field(repr=False)
    password: SecretReference | None = field(repr=False)
    name: str | None = None  # For pg_stat_activity.

    @classmethod
    def at(
        cls, url: str, password: SecretReference | None = None, hosts: str | Sequence[str] = (), name: str | None = None
    ) -> Self:
        if password is not None:
            secrets.check_reference(password)
        if name is not None and not re.fullmatch(r"[ -~]{1,36}", name):
            raise UsageError("pool_name is up to 36 ASCII characters.")
        return cls(parse_url(url) | _any_of([hosts] if isinstance(hosts, str) else hosts), password, name)

    def __str__(self) -> str:
        shown = [
            f"{key}={self.parameters[key]}" for key in ("host", "port", "dbname", "user") if key in self.parameters
        ]
        return " ".join(shown) or "libpq's default server"

    def connect(self, label: str) -> Connection:
        parameters: dict[str, Any] = {} if "PGCONNECT_TIMEOUT" in os.environ else {"connect_timeout": _CONNECT_SECONDS}
        parameters |= _LIVENESS | self.parameters
        if self.password is not None:
            parameters |= {"password": secrets.resolve(self.password)}
        if secrets.is_reference(key_password := parameters.get("sslpassword", "")):
            parameters |= {"sslpassword": secrets.resolve(key_password)}
        # Text in a binary COPY is read in the client's encoding.
        parameters |= {"client_encoding": "UTF8", "application_name": f"{self.name} {label}" if self.name else label}
        try:
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        except psycopg.Error as error:
            # A first connection fails for a mistake in the address or password, which waiting will not mend.
            if label in _reached and isinstance(error, psycopg.OperationalError):
                raise
            raise LoadError(f"Cannot connect to PostgreSQL: {_one_line(error)}") from None
        _reached.add(label)
        connection.execute(_SETTINGS)
        return connection


def _any_of(hosts: Sequence[str]) -> dict[str, Any]:
    """libpq takes the first that answers and is no standby."""
    if not hosts:
        return {}
    if not all(re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?", host) for host in hosts):
        raise UsageError("Each of hosts is HOST or HOST:PORT.")
    return parse_url(f"postgresql://{','.join(hosts)}?target_session_attrs=read-write")


def parse_url(url: str) -> dict[str, Any]:
    # libpq's own message would repeat the URL. An unescaped @ or / makes it take part of a password for the host.
    malformed = UsageError(
        "The PostgreSQL URL is malformed. It looks like postgresql://user@host:5432/database, "
        "with any @, / or % in a password written as %40, %2F or %25."
    )
    try:
        parameters = conninfo_to_dict(url)
    except psycopg.Error:
        raise malformed from None
    address = url.partition("://")[2].partition("?")[0]
    port = str(parameters.get("port", "")).replace(",", "")
    if address.count("@") > 1 or "@" in address.partition("/")[2] or (port and not port.isdigit()):
        raise malformed
    return parameters


def is_transient(error: BaseException) -> bool:
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(_TRANSIENT_STATES)


def explain(error: psycopg.Error, table: str) -> LoadError:
    if is_transient(error):
        return LoadError(f"Lost the connection to PostgreSQL, and retrying did not help: {_one_line(error)}")
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return LoadError(f"Another session holds a lock that the load into {table} needs. Try again when it has ended.")
    return LoadError(f"PostgreSQL refused the load into {table}: {server_message(error)}")


def server_message(error: psycopg.Error) -> str:
    details = [error.diag.message_primary or _one_line(error), error.diag.message_detail, error.diag.message_hint]
    return " ".join(f"{each.rstrip('.')}." for each in details if each)


def _one_line(error: psycopg.Error) -> str:
    return " ".join(dict.fromkeys(map(str.strip, str(error).removeprefix("connection failed: ").splitlines())))
