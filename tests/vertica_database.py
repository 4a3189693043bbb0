"""An empty schema on Vertica or its stand-in, reached only through the real client."""

import secrets
from contextlib import contextmanager

import vertica_python

from connectors import VerticaCopyWrite
from connectors.monitor import monitor
from connectors.vertica.server import parse_url
from table_sinks import TableDatabase


class Vertica(TableDatabase):
    staging = {"trigger": b"Q\0\0\0\x0bCOMMIT", "skip": 1}  # noqa: RUF012
    publishing = {"trigger": b"Q\0\0\0\x0bCOMMIT", "after": b'_beamload_loads" FROM STDIN'}  # noqa: RUF012
    creating = {"trigger": b"RENAME TO"}  # noqa: RUF012

    def __init__(self, url, server=None):
        address = parse_url(url)
        self.url, self.server, self.schema = url, server, f"beamload_test_{secrets.token_hex(4)}"
        # The proxy must be able to read the traffic, and reaches only this machine.
        self.port = address.get("port", 5433) if address.get("host") in ("127.0.0.1", "localhost") else None
        self._connection = vertica_python.connect(**{"tlsmode": "disable"} | address, autocommit=True)
        self.run(f"CREATE SCHEMA {self.schema}", f"SET SEARCH_PATH TO {self.schema}", "SET TIME ZONE TO 'UTC'")

    def close(self):
        self.run(f"DROP SCHEMA {self.schema} CASCADE")
        self._connection.close()

    def run(self, *statements):
        for statement in statements:
            self.query(statement)

    def query(self, statement):
        return self._connection.cursor().execute(statement).fetchall()

    def tables(self):
        """All but the load records."""
        found = self.query(f"SELECT table_name FROM v_catalog.tables WHERE table_schema = '{self.schema}'")
        return sorted(name for (name,) in found if name != "_beamload_loads")

    def types(self, table="t", schema=None):
        where = f"table_schema = '{schema or self.schema}' AND LOWER(table_name) = '{table}'"
        return dict(self.query(f"SELECT column_name, data_type FROM v_catalog.columns WHERE {where}"))

    def sink(self, table="t", **options):
        plain = {"tlsmode": "disable"} if "port" in options else {}
        return VerticaCopyWrite(self.url, table, **{"schema": self.schema} | plain | options)


@contextmanager
def new_schema(url, server=None):
    database = Vertica(url, server)
    yield database
    monitor.clean_up()
    database.close()
