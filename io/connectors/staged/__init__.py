"""The load protocol that database sinks share: stage rows in parallel, pass on receipts, publish once."""

from connectors.staged.transform import StagedWrite

__all__ = ["StagedWrite"]
