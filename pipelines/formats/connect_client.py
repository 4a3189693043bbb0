"""The settings of Java's Kafka client, and Connect's secrets, in the terms of ours."""

import re
from typing import Any

from pipelines.destinations.kafka import names_topic
from pipelines.formats import RunOptions
from pipelines.formats.properties import Properties
from pipelines.passwords import by_reference, without_url_password
from pipelines.runner import Runner
from transforms import UsageError

_ALIKE = ("security.protocol", "sasl.mechanism", "compression.type", "client.id")


def kafka_client(file: Properties, options: RunOptions, runner: Runner) -> tuple[str, dict[str, Any]]:
    """The brokers' URL, and the arguments that go with it."""

    def setting(name: str) -> str:
        values = [file.get(prefix + name) for prefix in ("producer.override.", "producer.", "")]
        return next(filter(None, values), "")

    servers = re.sub(r"\w+://|\s", "", setting("bootstrap.servers"))
    given = options.pick("output", "password", "kafka_settings")
    if not servers and "output" not in given:
        raise UsageError(f"{file.path} has no bootstrap.servers. Add it, or give --output=kafka://HOST:9092.")
    url, password = without_url_password(given.get("output", f"kafka://{servers}"), runner)
    if names_topic(url):
        raise UsageError("--output names only the brokers here, since topic.prefix and each table name the topic.")
    settings = {name: value for name in _ALIKE if (value := setting(name))}
    login = dict(
        re.findall(r"""(username|password)\s*=\s*["']?((?<=")[^"]*|(?<=')[^']*)""", setting("sasl.jaas.config"))
    )
    if "username" in login:
        settings["sasl.username"] = login["username"]
    password = given.get("password") or password or secret(login.get("password", ""), runner)
    if trusted := setting("ssl.truststore.location"):
        if setting("ssl.truststore.type") != "PEM":
            raise UsageError("Java's trust stores cannot be read. Export the CA, and set ssl.truststore.type=PEM.")
        settings["ssl.ca.location"] = trusted
    return url, {"password": password, "kafka_settings": settings | given.get("kafka_settings", {})}


def secret(value: str, runner: Runner) -> str | None:
    """A reference to it. `${env:NAME}` is one already."""
    if variable := re.fullmatch(r"\$\{env:(\w+)\}", value):
        return f"env:{variable[1]}"
    if re.fullmatch(r"\$\{\w+:.*\}", value):
        raise UsageError("Of Connect's config providers only ${env:NAME} works. Or give --input_password=file:PATH.")
    return by_reference(value, runner) if value else None
