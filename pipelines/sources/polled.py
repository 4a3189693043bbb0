"""What the sources that are polled share: one URL, and a place for their positions."""

import hashlib
import os
import re
from typing import Any

import platformdirs

from pipelines.options import Options
from pipelines.runner import Runner
from transforms import UsageError


def only_url(options: Options) -> str:
    url, *others = options.input or [""]
    if others:
        raise UsageError("One load reads one table or topic.")
    return url


def polling_options(options: Options, password: str | None) -> dict[str, Any]:
    reference = options.pick("input_password").get("input_password", password)
    return options.pick("follow", "poll_seconds") | {"password": reference, "batched": True}


def cursor_options(options: Options, runner: Runner) -> dict[str, Any]:
    cursor = options.pick("incrementing_column", "timestamp_column", "delay_seconds")
    return cursor | {"positions": positions_for_output(options, runner)} if cursor else {}


def positions_for_output(options: Options, runner: Runner) -> str:
    # A new password or setting must not start the load over.
    address = re.sub(r"(?<=://)[^/]*@|\?.*|password *= *('(\\.|[^'])*'|\S*)", "", options.output or "").strip()
    defaults = [os.environ.get(f"PG{name}", "") for name in ("HOST", "PORT", "DATABASE") if not options.output]
    return positions_folder(options, runner, address, *defaults, options.table or "")


def positions_folder(options: Options, runner: Runner, *destination: str, divided: bool = False) -> str:
    """Each destination has its own by default. With `divided`, it also has its own below --positions."""
    own = hashlib.sha256("\n".join(destination).encode()).hexdigest()[:16]
    if named := options.pick("positions").get("positions"):
        return f"{named.rstrip('/')}/{own}" if divided else str(named)
    if not runner.workers_share_process:
        raise UsageError("Workers run elsewhere, so name a folder that they all share with --positions.")
    return os.path.join(platformdirs.user_state_dir("beamload"), "positions", own)
