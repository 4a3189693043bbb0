"""Google Cloud Storage."""

from collections.abc import Iterator
from typing import IO, Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from connectors.extras import needs
from connectors.object_storage.store import Entry

with needs("gcp"):
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError


class Gcs:
    errors: tuple[type[Exception], ...] = (GoogleAPIError, GoogleAuthError)

    def __init__(self, options: PipelineOptions) -> None:
        from apache_beam.io.gcp.gcsio import create_storage_client

        self._client = create_storage_client(options, use_credentials=not options.view_as(GoogleCloudOptions).no_auth)

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]:
        return map(_entry, self._client.list_blobs(bucket, prefix=prefix))

    def stat(self, bucket: str, key: str) -> Entry | None:
        blob = self._client.bucket(bucket).get_blob(key)
        return blob and _entry(blob)

    def read(self, bucket: str, key: str, first: int, last: int) -> bytes:
        # Raw, or the service would decompress some files and then ignore the range.
        blob = self._client.bucket(bucket).blob(key)
        content: bytes = blob.download_as_bytes(start=first, end=last, raw_download=True, checksum=None)
        return content

    def upload(self, bucket: str, key: str, content: IO[bytes]) -> None:
        self._client.bucket(bucket).blob(key).upload_from_file(content, size=content.seek(0, 2), rewind=True)

    def delete(self, bucket: str, key: str) -> None:
        self._client.bucket(bucket).delete_blobs([key], on_error=lambda _missing: None)


def _entry(blob: Any) -> Entry:
    return Entry(blob.name, blob.size, blob.updated)
