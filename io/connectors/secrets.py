"""Passwords by reference, so that the pipeline holds only their place."""

import os
from pathlib import Path

import apache_beam as beam

from transforms.errors import LoadError, UsageError

SecretReference = str | beam.Secret


def check_reference(reference: SecretReference) -> None:
    if isinstance(reference, str) and not reference.startswith(("env:", "file:")):
        raise UsageError("Give the password as env:NAME or file:PATH, so that it stays out of the pipeline.")


def resolve(reference: SecretReference) -> str:
    """Fetch the secret. This runs on the worker."""
    if isinstance(reference, beam.Secret):
        return reference.get_str(cacheSecret=True)
    kind, _, place = reference.partition(":")
    try:
        return os.environ[place] if kind == "env" else Path(place).read_text(encoding="utf-8").rstrip("\r\n")
    except (KeyError, OSError):
        raise LoadError(f"Cannot read the password from {reference}. Make it available to every worker.") from None
