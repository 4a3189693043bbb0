"""Sending rows by COPY, and accounting for each of them. None of it commits."""

import secrets
import zlib
from collections.abc import Sequence

import pyarrow as pa
from vertica_python.errors import CopyRejected

from connectors.vertica.connection import Connection
from connectors.vertica.encode import DELIMITER, encode
from connectors.vertica.names import TableName
from connectors.vertica.settings import Settings
from transforms.errors import LoadError

_GZIP_FRAMING = 16 + zlib.MAX_WBITS


class Copy:
    """The first column holds each row's number, by which a rejected one is known."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Under NO COMMIT the server makes this a temporary table, which goes with the session.
        self._rejected = f"_beamload_rejected_{secrets.token_hex(8)}"

    def send(
        self, connection: Connection, table: TableName, names: Sequence[str], columns: Sequence[pa.Array]
    ) -> dict[int, str]:
        """Returns the server's reason for each row that it rejected. If there is any, it has rolled back."""
        settings, encoded = self._settings, encode(columns)
        data = zlib.compress(encoded.data, 1, _GZIP_FRAMING) if settings.compress == "GZIP" else encoded.data

        def attempt(on_error: str) -> int:
            statement = [
                f"COPY {table.sql} ({', '.join(names)}) FROM STDIN",
                "GZIP" if settings.compress == "GZIP" else "",
                encoded.clauses,
                on_error,
                "" if settings.copy_mode == "AUTO" else settings.copy_mode,
                "NO COMMIT",
            ]
            accepted, rejected = connection.copy(" ".join(filter(None, statement)), data, settings.write_timeout)
            if accepted + rejected != len(columns[0]):
                raise _miscount(len(columns[0]), f"accepted {accepted:,} and rejected {rejected:,}")
            return rejected

        if settings.abort_on_error:
            try:
                attempt("ENFORCELENGTH ABORT ON ERROR")
                return {}
            except CopyRejected:
                pass  # The load is lost. A second COPY finds all the bad rows, so that they are saved and reported.
        if not (rejected := attempt(f"REJECTED DATA AS TABLE {self._rejected} ENFORCELENGTH")):
            return {}
        found = connection.run(f"SELECT LEFT(rejected_data, 20), rejected_reason FROM {self._rejected}")
        connection.run("ROLLBACK")
        connection.run(f"DROP TABLE IF EXISTS {self._rejected}")
        reasons = {
            int(number): reason for start, reason in found if (number := start.partition(DELIMITER)[0]).isdigit()
        }
        if len(reasons) != rejected:
            raise _miscount(len(columns[0]), f"rejected {rejected:,} and gave reasons for {len(reasons):,}")
        return reasons


def copy_own_rows(connection: Connection, table: TableName, rows: Sequence[Sequence[object]]) -> None:
    """For the load's own bookkeeping, which can be too long for a statement."""
    encoded = encode([pa.array(map(str, column), pa.string()) for column in zip(*rows, strict=True)])
    statement = f"COPY {table.sql} FROM STDIN {encoded.clauses} ENFORCELENGTH ABORT ON ERROR NO COMMIT"
    accepted, _ = connection.copy(statement, encoded.data)
    if accepted != len(rows):
        raise _miscount(len(rows), f"accepted {accepted:,}")


def _miscount(sent: int, answer: str) -> LoadError:
    return LoadError(f"{sent:,} rows were sent, but Vertica {answer}, so the load was given up. Please report this.")
