"""Reading a command line into options."""

import argparse
import difflib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pipelines.options import Options

_EPILOG = """\
Beam's own options, such as --direct_num_workers=2, pass through.
Exit status: 0 loaded, 1 nothing loaded, 2 wrong usage, 3 partly loaded or outcome unknown.
"""


@dataclass(frozen=True)
class Command:
    module: str
    description: str
    # A module with `plan(options, beam_flags) -> Job`. It is imported late, so that --help need not wait for Beam.
    planner: str = "pipelines.assembly"
    usage: str = "--input=GLOB --output=URL --table=NAME [options]"
    options: type[Options] = Options  # An option's `flags` in a subclass may make it short or positional.
    offered: Collection[str] | None = None  # By default all.
    preset: Mapping[str, Any] = field(default_factory=dict)

    def parse(self, arguments: Sequence[str]) -> tuple[Options, list[str]]:
        """Our options, and the arguments that are left for Beam."""
        ours, others = self._parser().parse_known_args(arguments)
        if not is_local_runner(vars(ours).get("runner", "direct")):
            _make_paths_absolute(vars(ours))
        return self.options(**vars(ours), **self.preset), others

    def _parser(self) -> argparse.ArgumentParser:
        parser = _Parser(
            prog=f"python -m {self.module}",
            usage=f"%(prog)s {self.usage}",
            description=self.description,
            epilog=_EPILOG,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=30),
            allow_abbrev=False,
        )
        groups: dict[str, Any] = {}
        for each in self.options.declared():
            if each.name not in self.preset and (self.offered is None or each.name in self.offered):
                title, argument = each.metadata["group"], dict(each.metadata["argument"])
                groups[title] = groups.get(title) or parser.add_argument_group(title)
                groups[title].add_argument(*argument.pop("flags", [f"--{each.name}"]), default=each.default, **argument)
        return parser


def is_local_runner(name: str) -> bool:
    return name.lower() in ("direct", "directrunner")


def _make_paths_absolute(given: dict[str, Any]) -> None:
    """Workers elsewhere have another working folder."""

    def absolute(path: str) -> str:
        return path if "://" in path else os.path.abspath(os.path.expanduser(path))

    given.update({name: absolute(given[name]) for name in ("rejects", "report", "positions") if given.get(name)})
    if given.get("input"):
        given["input"] = list(map(absolute, given["input"]))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See --help.\n")


def unknown_option_message(argument: str, beam_options: Collection[str]) -> str:
    if not argument.startswith("-"):
        # It is not repeated, since it may be a URL with a password.
        return "One argument belongs to no option. Write each as --name=value, and put a pattern in quotes."
    name = argument.partition("=")[0]
    ours = [f"--{each.name}" for each in Options.declared() if f"--{each.name}" != name]
    close = difflib.get_close_matches(name, ours, 1) or difflib.get_close_matches(name, beam_options, 1, 0.8)
    return f"Unknown option {name}. " + (f"Did you mean {close[0]}?" if close else "See --help.")
