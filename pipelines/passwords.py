"""Keeping a password that was given literally out of the pipeline."""

import os
import secrets
from urllib.parse import unquote, urlsplit

from connectors.secrets import is_reference
from pipelines.runner import Runner
from transforms.errors import UsageError


def by_reference(literal: str, runner: Runner) -> str:
    """A reference that workers in this process can resolve."""
    refuse_if_remote(runner)
    variable = f"BEAMLOAD_PASSWORD_{secrets.token_hex(4).upper()}"
    os.environ[variable] = literal
    return f"env:{variable}"


def as_reference(text: str | None, runner: Runner) -> str | None:
    """For a file's setting, which may hold either a secret or a reference to one."""
    if not text:
        return None
    return text if is_reference(text) else by_reference(text, runner)


def without_url_password(url: str, runner: Runner) -> tuple[str, str | None]:
    """The URL, and a reference to the password that it held."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url, None  # Whoever takes the URL knows what it should look like.
    if not parts.password:
        return url, None
    plain = parts._replace(netloc=f"{parts.username}@{parts.netloc.rpartition('@')[2]}")
    return plain.geturl(), by_reference(unquote(parts.password), runner)


def refuse_if_remote(runner: Runner) -> None:
    if not runner.workers_share_process:
        raise UsageError(
            "Workers run elsewhere, so take the password out of the URL or file, "
            "and give --password=env:NAME or file:PATH."
        )
