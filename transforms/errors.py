"""Errors whose message is written for the user, and needs no traceback."""

from json.encoder import encode_basestring

_LONGEST_SHOWN = 60


class LoadError(Exception):
    """The load cannot go on. The message says where, why, and what to do."""


class UsageError(LoadError, ValueError):
    """An option is wrong, whatever the input holds."""


class OutcomeUnknownError(LoadError):
    """The commit was sent, but the server could not be asked whether it took effect."""


def quoted(value: str) -> str:
    """Show a value from the input in a message: shortened, with its control characters escaped."""
    shown = value if len(value) <= _LONGEST_SHOWN else value[:_LONGEST_SHOWN] + "…"
    return encode_basestring(shown)
