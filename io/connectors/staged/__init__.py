"""The load protocol that database sinks share: stage rows in parallel, pass on receipts, publish once."""

from connectors.staged.summary import Summary
from connectors.staged.transform import FileChooser, StagedWrite, WriteResult

__all__ = ["FileChooser", "StagedWrite", "Summary", "WriteResult"]
