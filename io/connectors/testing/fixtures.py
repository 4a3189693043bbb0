"""The fixtures of the pytest plugin. Only pytest imports this module."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from connectors.testing.postgres import HOST, Database, Server, new_database, start_server


@pytest.fixture(scope="session")
def postgres_folder() -> Iterator[Path]:
    """For servers' files. Short enough for a socket's path, and open to the user that root's servers run as."""
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def postgres_server(postgres_folder: Path) -> Iterator[Server]:
    """Started by the first test that needs it."""
    server = start_server(postgres_folder / "main")
    yield server
    server.stop("immediate")


@pytest.fixture
def postgres(postgres_server: Server, monkeypatch: pytest.MonkeyPatch) -> Iterator[Database]:
    """An empty database, which libpq's defaults name too."""
    # The user's own could lead to another server, as PGHOSTADDR does whatever the URL says.
    for variable in [name for name in os.environ if name.startswith("PG") and name != "PGPASSFILE"]:
        monkeypatch.delenv(variable)
    with new_database(postgres_server) as database:
        defaults = {"PGHOST": HOST, "PGPORT": str(database.port), "PGUSER": "postgres", "PGDATABASE": database.name}
        for variable, value in defaults.items():
            monkeypatch.setenv(variable, value)
        yield database
