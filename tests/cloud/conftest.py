"""These tests run in the environment of scripts/setup-cloud and a network namespace, from tests/test_cloud.py."""

import threading
from dataclasses import dataclass, field

import boto3
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from gcp_storage_emulator.server import create_server
from google.cloud import storage
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from support import free_port


@dataclass
class Bucket:
    url: str
    put: object
    get: object
    keys: object
    ranges: list = field(default_factory=list)  # Of each download from S3.


@pytest.fixture(scope="session")
def s3_server():
    application, ranges = DomainDispatcherApplication(create_backend_app), []

    def noting(request, respond):
        if request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]:
            ranges.append(request.get("HTTP_RANGE"))
        return application(request, respond)

    server = make_server("127.0.0.1", 0, noting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}", ranges
    server.shutdown()


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path):
    endpoint, ranges = s3_server
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    bucket = boto3.resource("s3").create_bucket(Bucket=f"shop-{free_port()}")
    ranges.clear()
    return Bucket(
        f"s3://{bucket.name}",
        lambda key, content: bucket.put_object(Key=key, Body=content),
        lambda key: bucket.Object(key).get()["Body"].read(),
        lambda: sorted(each.key for each in bucket.objects.all()),
        ranges,
    )


@pytest.fixture
def gs(monkeypatch):
    port = free_port()
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="shop")
    server.start()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    bucket = storage.Client.create_anonymous_client().bucket("shop")
    yield Bucket(
        "gs://shop",
        lambda key, content: bucket.blob(key).upload_from_string(content),
        lambda key: bucket.blob(key).download_as_bytes(),
        lambda: sorted(each.name for each in bucket.list_blobs()),
    )
    server.stop()


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    FileSystems.set_options(PipelineOptions(["--no_auth"]))
    return request.getfixturevalue(request.param)
