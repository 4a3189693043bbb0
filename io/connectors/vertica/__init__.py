"""The Vertica sink."""

from connectors.vertica.write import VerticaCopyWrite

__all__ = ["VerticaCopyWrite"]
