"""The job that the loader's options describe: one source, the steps asked for, and one destination."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from connectors import files
from pipelines.destinations import Output, choose_destination
from pipelines.inferred import inferred_casts
from pipelines.job import Job, chain
from pipelines.options import Options
from pipelines.private_server import EXAMPLE, drop_example
from pipelines.runner import Runner
from pipelines.sources import FILE_FORMATS, choose_source
from pipelines.steps import steps
from transforms import LoadError, Rejects, UsageError


def plan(options: Options, beam_flags: Sequence[str]) -> Job:
    runner = Runner(options.runner, beam_flags, following=options.follow)
    options.pick("input", "format", "output", "max_rejects", "rejects")
    if options.input is None:
        if options.format != "csv" or options.output not in (None, "local"):
            raise UsageError("Name what to load with --input.")
        options = replace(options, input=[str(EXAMPLE)], output="local")
        if options.table is None and not options.preview:
            drop_example()
    inputs = options.input or []
    if options.from_rejects and (options.mode == "replace" or not options.table):
        raise UsageError("--from_rejects adds rows to the table that --table names, so not with --mode=replace.")
    kind = "rejects" if options.from_rejects else choose_source(inputs, options.format)
    # A message cannot be mended where it is, so one that is bad must not end the job that follows its topic.
    usual_limit = "100%" if kind == "kafka" and options.follow else 0
    rejects = Rejects(options.max_rejects or usual_limit, options.rejects)
    input_files = files_at_hand(options, runner, kind)
    destination = import_module(f"pipelines.destinations.{choose_destination(options.output)}")
    output: Output = destination.destination(options, runner, rejects)
    source = import_module(f"pipelines.sources.{kind}").source(options, runner, output.sink)
    changes = list(steps(options, rejects))
    if kind == "csv" and input_files and output.wants_types():
        changes += inferred_casts(source, changes, options, rejects)
    return replace(
        chain(runner, source, changes, output.sink),
        files=input_files,
        closing_lines=output.closing_lines,
    )


def files_at_hand(options: Options, runner: Runner, kind: str) -> list[files.InputFile]:
    """The input's files, if they are all there now and the command sees what the workers see."""
    if kind not in FILE_FORMATS or options.follow or not runner.workers_share_process:
        return []
    inputs = options.input or []
    found = files.match_files(inputs)
    if found and not any(file.size for file in found) and not options.allow_empty:
        raise LoadError(f"{', '.join(inputs)} is empty" + (": there is not even a header." if kind == "csv" else "."))
    return found
