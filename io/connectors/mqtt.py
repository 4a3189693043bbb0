"""Publishing messages to an MQTT broker."""

import ssl
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from connectors import secrets
from connectors.extras import needs
from connectors.secrets import SecretReference
from transforms.errors import LoadError, UsageError

with needs("mqtt"):
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

_SILENCE_SECONDS = 30
_MOST_IN_FLIGHT = 20  # Brokers' usual limit.


@dataclass(frozen=True)
class Topic:
    host: str
    port: int
    name: str
    tls: bool
    ca: str | None  # The file of the CAs to trust, if not the system's.
    user: str | None
    password: SecretReference | None = field(repr=False)

    @classmethod
    def at(cls, url: str, ca: str | None = None, password: SecretReference | None = None) -> Self:
        """The password is given apart from the URL, as a reference."""
        try:
            parts = urlsplit(url, allow_fragments=False)
            tls, name = parts.scheme == "mqtts", unquote(parts.path[1:])
            if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or not name or set(name) & set("+#@\0"):
                raise ValueError
            user = parts.username and unquote(parts.username)
            port = parts.port or (8883 if tls else 1883)
        except ValueError:
            raise UsageError(
                "An MQTT address looks like mqtts://user:password@host:8883/topic, with no + or # in the topic. "
                "Percent-encode any / or ? in a password."
            ) from None
        return cls(parts.hostname, port, name, tls, ca, user, password)

    def __str__(self) -> str:
        return f"mqtt{'s' * self.tls}://{self.host}:{self.port}/{self.name}"


class Publisher:
    """Publishes at QoS 1, over one connection that is opened for the first message."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._client: Client | None = None
        self._answer: Any = None
        self.acknowledged = 0

    def publish(self, payloads: Iterable[str]) -> None:
        """Returns once the broker has acknowledged them all."""
        sent = self.acknowledged
        for payload in payloads:
            self._client = self._client or self._connect()
            self._client.publish(self._topic.name, payload, qos=1)
            sent += 1
            self._await_acknowledged(sent - _MOST_IN_FLIGHT + 1)
        self._await_acknowledged(sent)

    def close(self) -> None:
        if self._client:
            self._client.disconnect()

    def _connect(self) -> Client:
        topic, client = self._topic, Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = lambda _client, _data, _flags, answer, _properties: setattr(self, "_answer", answer)
        client.on_publish = lambda *_: setattr(self, "acknowledged", self.acknowledged + 1)
        if topic.user:
            client.username_pw_set(topic.user, secrets.resolve(topic.password) if topic.password else None)
        try:
            if topic.tls:
                client.tls_set_context(ssl.create_default_context(cafile=topic.ca))
        except OSError:
            raise LoadError(f"Cannot read certificates from {topic.ca}, for {topic}.") from None
        try:
            client.connect(topic.host, topic.port, keepalive=_SILENCE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            problem = f"{error.verify_message}. Name its CA's file with mqtt_ca"
            raise LoadError(f"The certificate of {topic} is not trusted: {problem}.") from None
        except OSError as error:
            raise LoadError(f"Cannot reach {topic}: {error.strerror or error}.") from None
        self._await(client, lambda: self._answer is not None)
        if self._answer.is_failure:
            raise LoadError(f"{topic} refused the connection: {self._answer}.")
        return client

    def _await_acknowledged(self, count: int) -> None:
        if self._client:
            self._await(self._client, lambda: self.acknowledged >= count)

    def _await(self, client: Client, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _SILENCE_SECONDS
        while not is_done():
            if (client.loop() and not is_done()) or time.monotonic() > deadline:
                raise LoadError(f"{self._topic} closed the connection, or did not answer.")
