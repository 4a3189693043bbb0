"""Files on s3:// and gs://.

Beam's own file systems would fetch 16 MB for any read. Its S3 also makes a new client for each call, and cannot write
an empty file.
"""

from connectors.object_storage.objects import create, delete, find, holds, open_object

__all__ = ["create", "delete", "find", "holds", "open_object"]
