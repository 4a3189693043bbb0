"""Amazon S3, and servers that speak its protocol."""

from collections.abc import Iterator
from typing import IO

from apache_beam.io.aws.clients.s3.boto3_client import Client
from apache_beam.options.pipeline_options import PipelineOptions

from connectors.extras import needs
from connectors.object_storage.store import Entry
from connectors.retries import retrying

with needs("s3"):
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError, IncompleteReadError, ResponseStreamingError


class S3:
    errors: tuple[type[Exception], ...] = (Boto3Error, BotoCoreError, ClientError)

    def __init__(self, options: PipelineOptions) -> None:
        self._client = Client(options).client

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]:
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            yield from (Entry(each["Key"], each["Size"], each["LastModified"]) for each in page.get("Contents", ()))

    def stat(self, bucket: str, key: str) -> Entry | None:
        try:
            head = self._client.head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                return None
            raise
        return Entry(key, head["ContentLength"], head["LastModified"])

    def read(self, bucket: str, key: str, first: int, last: int) -> bytes:
        # The client retries a request, but not a body that breaks off.
        retried = retrying(lambda error: isinstance(error, IncompleteReadError | ResponseStreamingError))
        span = f"bytes={first}-{last}"
        return bytes(retried(lambda: self._client.get_object(Bucket=bucket, Key=key, Range=span)["Body"].read()))

    def upload(self, bucket: str, key: str, content: IO[bytes]) -> None:
        self._client.upload_fileobj(content, bucket, key)

    def delete(self, bucket: str, key: str) -> None:
        self._client.delete_object(Bucket=bucket, Key=key)
