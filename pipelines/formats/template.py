"""Templates: jobs in Beam YAML, whose Jinja variables are given as options."""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from connectors.staged.preview import Preview
from pipelines.assembly import files_at_hand
from pipelines.beam_yaml.expansion import expand, load_spec, spec_flags
from pipelines.beam_yaml.parameters import OPTIONS, Template
from pipelines.beam_yaml.wiring import Wiring
from pipelines.destinations import BY_SCHEME, postgres
from pipelines.formats import RunOptions
from pipelines.job import Job, chain
from pipelines.passwords import refuse_if_remote, without_url_password
from pipelines.private_server import local_lines, start_private_server
from pipelines.runner import Runner
from pipelines.sources import FILE_FORMATS, choose_source, scheme_of
from pipelines.sources.polled import cursor_options, only_url
from pipelines.steps import makes_geometry
from transforms.errors import UsageError

_ANY_PASSWORD = re.compile(r"(?i)://[^/\s]*:[^/\s]*@|(password|passwd|pwd) *=(?!env:|file:|gcp:)")


def plan(options: RunOptions, beam_flags: Sequence[str]) -> Job:
    template = Template.read(options.file)
    own, beam_flags = _own_parameters(template, beam_flags)
    runner = Runner(options.runner, beam_flags, following=options.follow)
    given = options.pick(*template.parameters) | own
    if unknown := options.unpicked():
        raise UsageError(f"{template.name} has no parameter --{unknown[0]}. It has: {_listed(template.parameters)}.")
    if options.input and "format" in template.variables:
        given["format"] = choose_source(options.input, options.format)
    if missing := [name for name in template.required if name not in given]:
        raise UsageError(f"{template.name} needs {_listed(missing)}.")
    if "input" in given and (len(given["input"]) == 1 or "input_password" in template.parameters):
        given["input"] = only_url(options)
    if options.follow and "commit" in template.parameters:
        given.setdefault("commit", "chunk")
    if "incrementing_column" in template.parameters:
        given |= cursor_options(options, runner)  # Adds the usual place for positions.
    closing_lines: Callable[[], Iterable[str]] = tuple
    if options.output == "local":
        server = start_private_server(with_postgis="JsonRead" in template.variables or makes_geometry(options))
        given["output"] = server.url
        closing_lines = partial(local_lines, server, options.table) if options.table else tuple
    _hide_passwords(given, template, runner)

    spec = load_spec(template.render(given), template.path)
    if stated := spec_flags(spec):
        runner = Runner(options.runner, [*stated, *beam_flags], following=options.follow)
    kinds = [kind for kind in FILE_FORMATS if f"{kind.title()}Read" in template.variables]
    return Job(
        runner,
        lambda pipeline: list(expand(pipeline, spec, template.path).sinks.values()),
        lambda: _preview(expand(runner.pipeline(), spec, template.path), runner),
        files_at_hand(options, runner, given.get("format", kinds[0])) if kinds else (),
        closing_lines,
    )


def _own_parameters(template: Template, flags: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Those that are not the loader's options, and the flags that are left. Beam also gets any that it knows."""
    names = [name for name in template.parameters if name not in OPTIONS]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in names:
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS)
    try:
        own, others = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise UsageError(f"{error}.") from None
    beams = PipelineOptions([]).get_all_options() if names else {}
    return vars(own), others + [f"--{name}={value}" for name, value in vars(own).items() if name in beams]


def _hide_passwords(given: dict[str, Any], template: Template, runner: Runner) -> None:
    """A transform's whole config becomes part of the job's description."""
    for address, password, end in [("output", "password", "Write"), ("input", "input_password", "Read")]:
        if password in template.parameters and isinstance(url := given.get(address), str):
            given[address], reference = _without_password(url, end, template, runner)
            given |= {password: reference} if reference and password not in given else {}
    if _ANY_PASSWORD.search(json.dumps(given)):
        refuse_if_remote(runner)


def _without_password(url: str, end: str, template: Template, runner: Runner) -> tuple[str, str | None]:
    """A database's address can hold one in more places than a plain URL."""
    system = BY_SCHEME.get(scheme_of(url).partition("+")[0])
    if system == "postgres" and f"Postgres{end}" in template.variables:
        return postgres.without_password(url, runner)
    if system in ("postgres", "sql") and f"Sql{end}" in template.variables:
        from pipelines.destinations import sql  # It needs an extra.

        return sql.without_password(url, runner)
    return without_url_password(url, runner)


def _preview(wiring: Wiring, runner: Runner) -> Preview:
    if (found := wiring.chain()) and (preview := chain(runner, *found).preview):
        return preview()
    raise UsageError("--preview needs one chain of Beamload's own transforms, from a source to a table.")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"--{name}" for name in names)
