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

if sys.platform != "win32":
    import fcntl

_KEPT_SECONDS = 24 * 3600  # Longer than any lease.
_held: dict[str, IO[bytes]] = {}
_lock = threading.Lock()


def claim(run_id: str) -> None:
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
