"""An HTTP server's address and settings."""

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from apache_beam.utils.secret import RawSecret

from connectors import secrets
from connectors.secrets import SecretReference
from transforms.errors import LoadError, UsageError, quoted


@dataclass(frozen=True)
class Endpoint:
    """It travels in the pipeline, so secrets are references that each worker resolves."""

    url: str = field(repr=False)
    user: str | None = None
    password: SecretReference | None = field(default=None, repr=False)
    bearer: SecretReference | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secret_headers: Mapping[str, SecretReference] = field(default_factory=dict, repr=False)
    verify: bool | str = True  # Or the file of the CAs to trust.
    certificate: str | None = None  # A file with the client's certificate and key.
    timeout: float = 30  # Seconds to connect, and between two parts of an answer.
    patience: float | None = None  # Seconds for all attempts at a request, if not the usual minute.

    @classmethod
    def at(cls, url: str, **settings: Any) -> Self:
        """A user and password in the URL are taken out of it, and serve unless the settings name others."""
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError(
                "The address must look like http://host:port/path. Percent-encode any /, ? or # in a password."
            ) from None
        if parts.username and not settings.get("user"):
            settings["user"] = unquote(parts.username)
        if parts.password and not settings.get("password"):
            settings["password"] = RawSecret(unquote(parts.password))
        return cls(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), **settings)

    def __post_init__(self) -> None:
        for reference in (self.password, self.bearer, *self.secret_headers.values()):
            if reference is not None:
                secrets.check_reference(reference)
        if self.password is not None and self.user is None:
            raise UsageError("A password needs a user. Put it in the address, as in user@host.")
        if not self.timeout > 0:
            raise UsageError("The timeout must be above 0.")

    def __str__(self) -> str:
        return shown(self.url)

    def resolved_headers(self) -> dict[str, str]:
        """This runs on the worker."""
        for file in (self.verify, self.certificate):
            if isinstance(file, str) and not os.path.exists(file):
                raise LoadError(f"The certificate file {file} does not exist. Make it available to every worker.")
        headers = {**self.headers, **{name: secrets.resolve(each) for name, each in self.secret_headers.items()}}
        if self.bearer is not None:
            headers["Authorization"] = f"Bearer {secrets.resolve(self.bearer)}"
        elif self.user is not None:
            pair = f"{self.user}:{secrets.resolve(self.password) if self.password else ''}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(r"[\t -~]*", value):
                raise LoadError(
                    f"The header {quoted(name)} holds a line break, or a character that HTTP does not allow."
                )
        return headers


def shown(url: str) -> str:
    """The URL without its user, password and query, where secrets travel."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
