"""Libraries that only some connectors need."""

from collections.abc import Iterator
from contextlib import contextmanager

from transforms.errors import UsageError


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Surrounds the import of an optional library, so that its absence names the cure."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{error.name} is not installed. Run: pip install 'beamload[{extra}]'") from None
