"""The batch, the reject, and pure Arrow work. Nothing here touches files, sockets or databases."""

from transforms.errors import LoadError, UsageError
from transforms.rejects import Reject, Rejects

__all__ = ["LoadError", "Reject", "Rejects", "UsageError"]
