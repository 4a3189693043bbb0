"""Reading JSON from the web."""

from connectors.http_json.read import HttpJsonRead

__all__ = ["HttpJsonRead"]
