"""Choosing a Beam runner and running a pipeline on it."""

import argparse
import io
import logging
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr

import apache_beam as beam
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions, PortableOptions
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import PipelineRunner, create_runner

from connectors.lanes import SinkOptions
from connectors.monitor import monitor
from pipelines.arguments import unknown_option_message
from transforms.errors import LoadError, OutcomeUnknownError, UsageError

_MOST_LOCAL_WORKERS = 32  # Each takes a connection, and a stock server has 100.


class Runner:
    def __init__(self, name: str, flags: Sequence[str], *, following: bool = False) -> None:
        _check_flags(flags)
        self.is_local = name.lower() in ("direct", "directrunner")
        if self.is_local:
            # Beam's own DirectRunner would first try to download Prism.
            self._runner: PipelineRunner = FnApiRunner()
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            workers = 1 if following else min(cores, _MOST_LOCAL_WORKERS)
            self._options = PipelineOptions([f"--direct_num_workers={workers}", *flags])
            return
        try:
            self._runner = create_runner(name)
        except (ValueError, ImportError):
            raise UsageError(
                f"There is no runner {name!r} here. Common ones are DirectRunner and FlinkRunner."
            ) from None
        self._options = PipelineOptions([f"--runner={name}", *(["--streaming"] if following else []), *flags])

    @property
    def workers_share_process(self) -> bool:
        environment = self._options.view_as(PortableOptions).environment_type
        # With no cluster named, Beam starts Flink on this machine and runs the workers here.
        embedded = type(self._runner).__name__ == "FlinkRunner" and self._options.view_as(
            FlinkRunnerOptions
        ).flink_master in ("[auto]", "[local]")
        return self.is_local or environment == "LOOPBACK" or (embedded and not environment)

    def pipeline(self) -> beam.Pipeline:
        return beam.Pipeline(self._runner, self._options)

    def run(self, pipeline: beam.Pipeline, *, verbose: bool) -> None:
        """Raises the error that a step raised, rather than the runner's account of it."""
        failures = _StopOnFailure()
        steps = logging.getLogger("apache_beam.runners.common")
        if self.is_local:
            steps.addHandler(failures)
        try:
            # For other runners, workers in this process print each error with its traceback.
            with nullcontext() if verbose or self.is_local else redirect_stderr(io.StringIO()):
                pipeline.run().wait_until_finish()
        except Exception as error:
            if told := re.findall(r"transforms\.errors\.(\w+): (.*?) \[while running", str(error)):
                kind, message = told[-1]
                raise failures.first or (OutcomeUnknownError if kind == "OutcomeUnknownError" else LoadError)(
                    message
                ) from None
            raise failures.first or error from None
        finally:
            steps.removeHandler(failures)


def without_step_name(error: BaseException) -> str:
    return re.sub(r" \[while running '.*'\]$", "", str(error))


class _StopOnFailure(logging.Handler):
    """Beam logs a step's error at once, but raises it only after the other workers have done their whole share."""

    first: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.msg, BaseException):
            self.first = self.first or record.msg
            monitor.stopped.set()


def _check_flags(flags: Sequence[str]) -> None:
    """Beam ignores an option that it does not know, and accepts any prefix of one that it does."""
    if not flags:
        return
    parser = argparse.ArgumentParser(
        add_help=False, allow_abbrev=False, conflict_handler="resolve", exit_on_error=False
    )
    for options in PipelineOptions.__subclasses__():
        if options.__module__ == PipelineOptions.__module__ or options is SinkOptions:
            options._add_argparse_args(parser)  # type: ignore[arg-type]
    try:
        _, unknown = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise UsageError(f"{error}.") from None
    if unknown:
        raise UsageError(unknown_option_message(unknown[0], parser._option_string_actions))
