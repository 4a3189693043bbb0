"""What all sources of files share: matching, following, spreading chunks over workers, and accounting for rows."""

from connectors.file_read.formats import Block, Chunk, Company, FileFormat, News, checked_encoding
from connectors.file_read.transform import POLL_SECONDS, FileRead, Path

__all__ = ["POLL_SECONDS", "Block", "Chunk", "Company", "FileFormat", "FileRead", "News", "Path", "checked_encoding"]
