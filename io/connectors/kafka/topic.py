"""A topic's address, the settings of its clients, and the first contact with its brokers."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from apache_beam.utils.secret import RawSecret
from confluent_kafka import KafkaError, KafkaException

from connectors import retries, secrets
from connectors.monitor import monitor
from connectors.secrets import SecretReference
from transforms.errors import LoadError, UsageError, quoted

FIRST_CONTACT_SECONDS = 10.0
SECRET_SETTING = re.compile(r"password|passphrase|secret|key\.pem|oauthbearer\.config")
_URL = re.compile(
    r"kafka://(?:(?P<user>[^:@/]+)(?::(?P<password>[^@/]*))?@)?(?P<servers>[\w.:,\[\]-]+)(?:/(?P<topic>[^/?@]*))?"
    r"(?:\?(?P<settings>.*))?",
    re.IGNORECASE,
)
_HOPELESS = (KafkaError._AUTHENTICATION, KafkaError._SSL)


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str
    settings: Mapping[str, Any] = field(repr=False)  # librdkafka's. Those that are secret are references.

    @classmethod
    def at(
        cls, url: str, topic: str | None, password: SecretReference | None, settings: Mapping[str, Any] | None
    ) -> Self:
        parts = _URL.fullmatch(url)
        if parts is None or not all(re.fullmatch(r".*[^:\d].*?(:\d+)?|\[.*", s) for s in parts["servers"].split(",")):
            raise UsageError(
                "Kafka's address looks like kafka://host:9092/topic, with commas between several brokers. "
                "Percent-encode any @ or / in a password."
            )
        name = parts["topic"] or topic or ""
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            raise UsageError(f"A topic's name has 1 to 249 ASCII letters, digits and ._-, unlike {quoted(name)}.")
        given: dict[str, Any] = {**dict(parse_qsl(parts["settings"] or "")), **(settings or {})}
        if parts["user"]:
            given["sasl.username"] = unquote(parts["user"])
        if password or parts["password"]:
            given["sasl.password"] = password or RawSecret(unquote(parts["password"]))
        if "sasl.username" in given or "sasl.password" in given:
            # librdkafka would ignore the login, and PLAIN shows the password to the network unless TLS is on.
            mechanism = given.pop("sasl.mechanisms", "PLAIN")
            given = {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism} | given
        for setting in filter(SECRET_SETTING.search, given):
            secrets.check_reference(given[setting])
        return cls(parts["servers"], name, given)

    def check_leaves(self, fixed: Mapping[str, Any], *aliases: str) -> None:
        if taken := sorted({*fixed, *aliases} & set(self.settings)):
            raise UsageError(f"Beamload's guarantees depend on the Kafka setting {taken[0]}. Leave it out.")


class Contact:
    """Makes one client, and keeps the errors that it reports, which say more than the timeout that follows them."""

    def __init__(self, topic: Topic, kind: Any, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
        self._topic = topic
        self._last_error: KafkaError | None = None
        self._reached = False
        given = {
            name: secrets.resolve(value) if SECRET_SETTING.search(name) else value
            for name, value in topic.settings.items()
        }
        ours = {"bootstrap.servers": topic.servers, "client.id": "beamload", "log_level": 0, "error_cb": self._note}
        try:
            self.client = kind({**ours, **defaults, **given, **fixed})
        except KafkaException as error:
            raise UsageError(f"Kafka's client refuses its settings: {error.args[0].str()}") from None

    def partitions(self) -> list[int]:
        """A topic that is being created takes a moment to show. A broker that was there before may be restarting."""
        deadline = time.monotonic() + (retries.PATIENCE_SECONDS if self._reached else FIRST_CONTACT_SECONDS)
        seconds = 0.5
        while True:
            try:
                found = self.client.list_topics(self._topic.name, seconds).topics[self._topic.name]
                if found.error is None:
                    self._reached, self._last_error = True, None
                    return sorted(found.partitions)
                error, self._last_error = found.error, None
                deadline = min(deadline, time.monotonic() + FIRST_CONTACT_SECONDS / 3)
            except KafkaException as failure:
                self.client.poll(0)
                error, seconds = failure.args[0], min(2 * seconds, 5)
            if time.monotonic() > deadline or (self._last_error and self._last_error.code() in _HOPELESS):
                raise self.explain(error)
            monitor.stopped.wait(0.1)
            monitor.check()

    def explain(self, error: KafkaError) -> LoadError:
        topic = self._topic
        if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return LoadError(f"Kafka at {topic.servers} has no topic {topic.name}. Create it, or check its name.")
        cause = f" ({self._last_error.str()})" if self._last_error else ""
        return LoadError(f"Cannot use the topic {topic.name} at {topic.servers}: {error.str()}{cause}.")

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error
