"""The files that `pipelines.run` takes. Each format's module has `plan(options, beam_flags) -> Job`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.options import PLACES, Options, option

if TYPE_CHECKING:
    from pipelines.job import Job


@dataclass(frozen=True)
class RunOptions(Options):
    file: str = option(PLACES, "FILE", "the job's description, or the name of a shipped template", "", flags=["file"])

    def patterns_read(self) -> list[str]:
        return [*super().patterns_read(), self.file]


def plan(options: RunOptions, beam_flags: Sequence[str]) -> "Job":
    options.pick("file")
    job: Job = import_module(f"{__name__}.{_format_of(options.file)}").plan(options, beam_flags)
    return job


def _format_of(file: str) -> str:
    ending = os.path.splitext(file)[1].lower()
    if ending == ".properties":
        return "connect"
    if ending in (".json", ".hjson", ".punch"):
        return "punch"
    with suppress(OSError):  # It may be a shipped template's name, or a URL.
        if re.search(rb"^(in|out) *:", Path(file).read_bytes(), re.MULTILINE):
            return "embulk"
    return "template"
