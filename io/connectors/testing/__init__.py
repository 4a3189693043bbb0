"""For tests of pipelines: a pipeline that stays offline, and a PostgreSQL that is thrown away.

It imports without pytest. As a plugin, named in a conftest.py's `pytest_plugins`, it adds the fixtures.
PYTEST_DONT_REWRITE keeps pytest from warning when that file has imported it already.
"""

from connectors.testing.pipeline import TestPipeline, collect
from connectors.testing.postgres import Database, Server, free_port, new_database, start_server

__all__ = ["Database", "Server", "TestPipeline", "collect", "free_port", "new_database", "start_server"]

pytest_plugins = ["connectors.testing.fixtures"]
