"""Telling that a load which ran in one process of this machine is dead, so that its staging need not await its lease.

The load keeps a file locked, and the system lets go of the lock however the process ends. Any doubt counts as alive.
"""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import platformdirs

from transforms.errors import LoadError

if sys.platform != "win32":
    import fcntl

_KEPT_SECONDS = 24 * 3600  # Longer than any lease.
_held: dict[str, IO[bytes]] = {}
_called_off: set[str] = set()
_lock = threading.Lock()


def claim(run_id: str) -> None:
    _called_off.discard(run_id)
    with _lock, suppress(OSError):
        if run_id not in _held and sys.platform != "win32":
            _folder().mkdir(parents=True, exist_ok=True)
            # It gets its name only once it is locked.
            _held[run_id] = file = (_folder() / f"{run_id}.new").open("wb")
            fcntl.flock(file, fcntl.LOCK_EX)
            Path(file.name).rename(_folder() / run_id)
            for old in _folder().iterdir():
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS and has_ended(old.name):
                    old.unlink()


def call_off(run_id: str) -> None:
    """After a failure a piece may still be on its way, and must not stage behind the clean-up."""
    _called_off.add(run_id)


def check_wanted(run_id: str) -> None:
    if run_id in _called_off:
        raise LoadError("The load was called off.")


def release(run_id: str, *, left_nothing: bool) -> None:
    with _lock, suppress(OSError):
        if file := _held.pop(run_id, None):
            file.close()
            if left_nothing:
                (_folder() / run_id).unlink()


def has_ended(run_id: str) -> bool:
    with suppress(OSError), (_folder() / run_id).open("rb") as file:
        if run_id not in _held and sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
    return False


def _folder() -> Path:
    return platformdirs.user_cache_path("beamload") / "runs"
