import os
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

from connectors.postgres import head_start
from connectors.testing import new_database
from support import Database

pytest_plugins = ["connectors.testing"]

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def server_folder(postgres_folder):
    return postgres_folder


@pytest.fixture(scope="session")
def server(postgres_server):
    return postgres_server


@pytest.fixture
def db(postgres, monkeypatch):
    """An empty database that only its URL names."""
    for variable in ("PGHOST", "PGPORT", "PGUSER", "PGDATABASE"):
        monkeypatch.delenv(variable)
    with _with_shorthands(postgres) as database:
        yield database


def _with_shorthands(database):
    database.connection.close()  # Some tests count the connections.
    return Database(database.port, database.name)


@pytest.fixture(scope="session")
def postgis_template(server):
    """Copying a database takes a tenth of the time that creating the extension does."""
    with Database(server.port, "postgres") as admin:
        admin.run("CREATE DATABASE with_postgis")
    with Database(server.port, "with_postgis") as template:
        template.run("CREATE EXTENSION postgis")
    return "with_postgis"


@pytest.fixture
def gis(server, postgis_template):
    """An empty database with PostGIS."""
    with new_database(server, postgis_template) as plain, _with_shorthands(plain) as database:
        yield database


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch):
    """Keep each test away from the user's files and servers."""
    monkeypatch.chdir(tmp_path)
    for variable in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    for variable in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))


@pytest.fixture(params=["staged", "head start"])
def either_route(request, monkeypatch):
    if request.param == "head start":
        monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)


@pytest.fixture(params=["staged", "head start", "chunk"])
def commit(request, monkeypatch):
    """Each route by which rows reach an existing table, as the sink's `commit` option."""
    if request.param == "head start":
        monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)
    return "chunk" if request.param == "chunk" else "atomic"


@pytest.fixture(scope="session")
def mariadb_port():
    with import_module("sql_databases").running_mariadb() as port:
        yield port


@pytest.fixture(params=["sqlite", pytest.param("mariadb", marks=pytest.mark.xdist_group("mariadb"))])
def sql(request):
    """An empty database for SqlWrite."""
    with import_module("sql_databases").new_database(request.param, request) as database:
        yield database


@pytest.fixture(scope="session")
def stand_in_storage(server):
    with Database(server.port, "postgres") as admin:
        admin.run("CREATE DATABASE vertica")
    url = f"postgresql://postgres@127.0.0.1:{server.port}/vertica"
    import_module("vertica_stand_in").install(url)
    return url


@pytest.fixture
def stand_in(stand_in_storage):
    """An empty schema on a stand-in for Vertica, which is its `server`."""
    with (
        import_module("vertica_stand_in").StandIn(stand_in_storage) as server,
        import_module("vertica_database").new_schema(server.url, server) as database,
    ):
        yield database


@pytest.fixture
def vertica(request):
    """An empty schema on the real server that BEAMLOAD_TEST_VERTICA names, or else on the stand-in."""
    if url := os.environ.get("BEAMLOAD_TEST_VERTICA"):
        with import_module("vertica_database").new_schema(url) as database:
            yield database
    else:
        yield request.getfixturevalue("stand_in")
