"""A connection to Vertica, and making sense of its errors."""

import io
import socket
import warnings
from contextlib import suppress
from typing import Any

import vertica_python
from vertica_python import errors

from connectors.vertica.names import literal
from connectors.vertica.server import Server
from transforms.errors import LoadError

Error = errors.Error

_CONNECT_SECONDS = 10
_MESSAGE_BYTES = 1 << 20
# A deadlock, too few resources or too many ROS containers, a node going down, and lost connections.
_TRANSIENT_STATES = ("40V01", "53000", "57V04", "08006", "V1001")
_LOCKED = "55V03"
_reached: set[str] = set()


class Connection:
    """It never commits by itself, though Vertica does at each statement that defines a table."""

    def __init__(self, server: Server, label: str, resource_pool: str | None) -> None:
        self.label = label
        warnings.filterwarnings("ignore", "TLS is not configured|Load balancing requested", module="vertica_python")
        try:
            self._client: Any = vertica_python.connect(
                **server.with_password(), session_label=label, connection_timeout=_CONNECT_SECONDS
            )
        except (Error, OSError) as error:
            # A first connection fails for a mistake in the address or password, which waiting will not mend.
            if label in _reached:
                raise errors.ConnectionError(str(error)) from None
            raise LoadError(f"Cannot connect to Vertica as {server}: {error}") from None
        _reached.add(label)
        self._client.notice_handler = lambda _: None
        self._client.socket.settimeout(None)  # The client would hold every later statement to the same limit.
        self._client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self.run("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED")
            if resource_pool:
                self.run(f"SET SESSION RESOURCE_POOL = {literal(resource_pool)}")
        except Error:
            self.close()
            raise

    def run(self, statement: str) -> list[Any]:
        """Always fetches, because the client drops an error that comes after the first row."""
        return list(self._client.cursor().execute(statement).fetchall())

    def value(self, statement: str) -> Any:
        """The first value of a query, or the number of rows that a statement changed."""
        return self.run(statement)[0][0]

    def copy(self, statement: str, data: bytes, timeout: float | None = None) -> tuple[int, int]:
        """Returns how many rows the server accepted and how many it rejected."""
        self._client.socket.settimeout(timeout)
        try:
            self._client.cursor().copy(statement, io.BytesIO(data), buffer_size=_MESSAGE_BYTES)
        except (errors.DataError, errors.InterfaceError) as error:  # How the client reports a failure to send.
            raise errors.ConnectionError(str(error)) from None
        self._client.socket.settimeout(None)
        accepted, rejected = self.run("SELECT GET_NUM_ACCEPTED_ROWS(), GET_NUM_REJECTED_ROWS()")[0]
        return accepted, rejected

    def end_others(self) -> bool:
        """End the other sessions that have this label. Returns whether there were any."""
        others = self.run(
            "SELECT session_id FROM v_monitor.sessions "
            f"WHERE client_label = {literal(self.label)} AND session_id <> CURRENT_SESSION()"
        )
        for (other,) in others:
            with suppress(errors.QueryError):  # It has ended meanwhile.
                self.run(f"SELECT CLOSE_SESSION({literal(other)})")
        return bool(others)

    def close(self) -> None:
        """Whatever is not committed is rolled back."""
        if self._client.opened():  # Closing a closed one would connect again.
            with suppress(Error, OSError):
                self._client.close()


def is_transient(error: BaseException) -> bool:
    return isinstance(error, errors.ConnectionError) or _state(error) in _TRANSIENT_STATES


def is_lock_timeout(error: BaseException) -> bool:
    return _state(error) == _LOCKED


def explain(error: Exception, table: str) -> LoadError:
    if isinstance(error, errors.ConnectionError):
        return LoadError(f"Lost the connection to Vertica, and retrying did not help: {error}")
    if is_lock_timeout(error):
        return LoadError(f"Another session holds a lock that the load into {table} needs. Try again when it has ended.")
    details = [error.message, error.detail, error.hint] if isinstance(error, errors.QueryError) else [str(error)]
    message = " ".join(f"{each.rstrip('.')}." for each in details if each)
    return LoadError(f"Vertica refused the load into {table}: {message}")


def _state(error: BaseException) -> str | None:
    return error.sqlstate if isinstance(error, errors.QueryError) else None
