import subprocess

import pytest

from kafka_broker import Broker
from kafka_support import griddb_fixture  # noqa: F401

_LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_shop="s3cret";'


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """It also listens for SASL over TLS, with the certificate in `broker.certificate`."""
    folder = tmp_path_factory.mktemp("kafka")
    key, certificate, both = folder / "key.pem", folder / "certificate.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_bytes(key.read_bytes() + certificate.read_bytes())
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": _LOGIN,
    }
    with Broker(folder, settings, {"SECURE": "SASL_SSL"}) as running:
        running.certificate = str(certificate)
        yield running


@pytest.fixture
def topic(broker):
    return broker.new_topic()


@pytest.fixture
def url(broker, topic):
    return f"kafka://{broker.address}/{topic}"
