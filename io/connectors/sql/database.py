"""A database's address, and work on it that is retried and explained."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from connectors import secrets
from connectors.retries import retrying
from connectors.secrets import SecretReference
from connectors.sql.dialect import Dialect
from connectors.sql.sqlite import Sqlite
from transforms.errors import LoadError, UsageError

T = TypeVar("T")

_reached: set[str] = set()


@dataclass(frozen=True)
class Address:
    url: sa.URL = field(repr=False)
    password: SecretReference | None = field(repr=False)

    @classmethod
    def at(cls, text: str, password: SecretReference | None = None) -> Self:
        if password is not None:
            secrets.check_reference(password)
        # SQLAlchemy's own message may repeat the URL. After an unescaped @ it takes part of a password for the host.
        malformed = UsageError(
            "The database URL is malformed. It looks like sqlite:///file.db or mysql://user@host:3306/database, "
            "with any @ or % in a password written as %40 or %25."
        )
        try:
            url = sa.make_url(text)
        except (ArgumentError, ValueError):
            raise malformed from None
        if url.get_backend_name() == "sqlite":
            if url.host or url.database in (None, "", ":memory:"):
                raise UsageError("Name SQLite's file as sqlite:///relative.db or sqlite:////absolute/path.db.")
            return cls(url if "uri" in url.query else url.set(database=os.path.abspath(url.database or "")), None)
        if "@" in f"{url.host}{url.database}":
            raise malformed
        return cls(url, password)

    @property
    def is_postgres(self) -> bool:
        return self.url.get_backend_name() in ("postgresql", "postgres")

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    def __str__(self) -> str:
        return self.url._replace(password=None).set(query={}).render_as_string()


class Database:
    """`label` names the run. Once one of its sessions has connected, a refused connection is worth waiting for."""

    def __init__(self, address: Address, label: str) -> None:
        self._address = address
        self._label = label
        self.dialect = _dialect(address)
        url = address.url.set(drivername="postgresql+psycopg") if address.is_postgres else address.url
        if address.password is not None:
            url = url.set(password=secrets.resolve(address.password))
        try:
            self._engine = self.dialect.engine(url)
        except NoSuchModuleError:
            raise UsageError(f"SQLAlchemy knows no database {url.drivername!r}. Install its dialect.") from None
        except ModuleNotFoundError as error:
            raise UsageError(f"The driver {error.name} for {url.drivername} is not installed.") from None
        except UsageError:
            raise
        except (ArgumentError, ValueError) as error:
            raise self._bad_setting(error) from None

    def run(self, work: Callable[[sa.Connection], T], *, patient: bool = True) -> T:
        """What the work has not committed is rolled back."""

        def is_transient(error: BaseException) -> bool:
            return patient and isinstance(error, DBAPIError) and self.dialect.is_transient(error)

        try:
            return retrying(is_transient)(lambda: self._attempt(work))
        except DBAPIError as error:
            trouble = "stayed busy or out of reach" if is_transient(error) else "refused"
            raise LoadError(f"{self._address} {trouble}: {self.dialect.message(error)}") from None

    def look(self, work: Callable[[sa.Connection], T]) -> T:
        """For work that only reads. Connecting to an SQLite file that is not there yet would create it."""
        path = self._address.url.database or ""
        if self._address.is_sqlite and not os.path.exists(path) and os.access(os.path.dirname(path), os.W_OK):
            with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as empty:
                return work(empty)
        return self.run(work)

    def close(self) -> None:
        self._engine.dispose()

    def _attempt(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            connection = self._engine.connect()
        except DBAPIError as error:
            if self._label in _reached:
                raise
            raise LoadError(f"Cannot connect to {self._address}: {self.dialect.message(error)}") from None
        except (TypeError, ValueError, OSError) as error:
            raise self._bad_setting(error) from None
        _reached.add(self._label)
        with connection:
            try:
                return work(connection)
            except DBAPIError:
                # After a COMMIT that failed, SQLAlchemy would pool the connection with its transaction still open.
                connection.invalidate()
                raise

    def _bad_setting(self, error: Exception) -> UsageError:
        return UsageError(f"The driver refuses a setting in the URL of {self._address}: {str(error).rstrip('.')}.")


def _dialect(address: Address) -> Dialect:
    if address.url.get_backend_name() in ("mysql", "mariadb"):
        from connectors.sql.mysql import Mysql  # SQLAlchemy's part of it is slow to import.

        return Mysql()
    return Sqlite() if address.is_sqlite else Dialect()
