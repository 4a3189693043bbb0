"""Writing time series to OpenTSDB."""

from connectors.opentsdb.mapper import OpenTsdbMapper
from connectors.opentsdb.write import OpenTsdbWrite

__all__ = ["OpenTsdbMapper", "OpenTsdbWrite"]
