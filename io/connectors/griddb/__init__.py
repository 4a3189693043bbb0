"""Reading from and writing to GridDB, over its Web API."""

from connectors.griddb.read import GridDbRead
from connectors.griddb.write import GridDbWrite

__all__ = ["GridDbRead", "GridDbWrite"]
