"""Passwords by reference, so that the pipeline holds only their place."""

import os
from importlib import import_module
from pathlib import Path

import apache_beam as beam
from apache_beam.utils.secret import GcpSecret

from connectors.extras import needs
from transforms.errors import LoadError, UsageError

SecretReference = str | beam.Secret


def is_reference(text: str) -> bool:
    return text.startswith(("env:", "file:", "gcp:projects/"))


def check_reference(reference: SecretReference) -> None:
    if isinstance(reference, str) and not is_reference(reference):
        raise UsageError(
            "Give the password as env:NAME or file:PATH, so that it stays out of the pipeline. "
            "One in Google's Secret Manager is gcp:projects/PROJECT/secrets/NAME/versions/latest."
        )


def resolve(reference: SecretReference) -> str:
    """Fetch the secret. This runs on the worker."""
    if isinstance(reference, beam.Secret):
        return reference.get_str(cacheSecret=True)
    kind, _, place = reference.partition(":")
    if kind == "gcp":
        return _from_secret_manager(place)
    try:
        return os.environ[place] if kind == "env" else Path(place).read_text(encoding="utf-8").rstrip("\r\n")
    except (KeyError, OSError):
        raise LoadError(f"Cannot read the password from {reference}. Make it available to every worker.") from None
    except UnicodeDecodeError:
        raise LoadError(f"The password in {reference} is not UTF-8 text. Save it as that.") from None


def _from_secret_manager(version: str) -> str:
    with needs("gcp"):
        import_module("google.cloud.secretmanager")
    try:
        return GcpSecret(version).get_str().rstrip("\r\n")
    except RuntimeError as error:
        raise LoadError(f"{error}. Let the workers' service account access it.") from None
