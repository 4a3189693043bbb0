"""What the sources that are polled share: one URL, and a place for their positions."""

import hashlib
import os
import re
from contextlib import suppress
from typing import Any

import platformdirs

from connectors.postgres.connection import parse_url
from pipelines.options import Options
from pipelines.runner import Runner
from transforms import UsageError

_LIBPQ_PLACE = {"service": "PGSERVICE", "host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE"}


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
    return positions_folder(options, runner, *_place_of(options.output or ""), options.table or "")


def _place_of(output: str) -> list[str]:
    """What tells one destination from another. A new password or setting must not start the load over."""
    with suppress(UsageError):  # Unless it is PostgreSQL's.
        stated = parse_url(output)
        *server, database = (stated.get(name) or os.environ.get(default, "") for name, default in _LIBPQ_PLACE.items())
        return [*server, database or stated.get("user") or os.environ.get("PGUSER", "")]
    address = re.sub(r"(?<=://)[^/]*@|\?.*", "", output)
    return [os.path.abspath(address.partition(":///")[2]) if address.startswith("sqlite") else address]


def positions_folder(options: Options, runner: Runner, *destination: str, divided: bool = False) -> str:
    """Each destination has its own by default. With `divided`, it also has its own below --positions."""
    own = hashlib.sha256("\n".join(destination).encode()).hexdigest()[:16]
    if named := options.pick("positions").get("positions"):
        return f"{named.rstrip('/')}/{own}" if divided else str(named)
    if not runner.workers_share_process:
        raise UsageError("Workers run elsewhere, so name a folder that they all share with --positions.")
    return os.path.join(platformdirs.user_state_dir("beamload"), "positions", own)
