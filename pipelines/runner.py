"""Choosing a Beam runner and running a pipeline on it."""

import io
import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr
from importlib import import_module

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    GoogleCloudOptions,
    PipelineOptions,
    PortableOptions,
    StandardOptions,
    TestOptions,
)
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import PipelineRunner, create_runner

from connectors.extras import needs
from connectors.files import explained
from connectors.lanes import MOST_CONNECTIONS
from connectors.monitor import monitor
from connectors.placement import saved_as
from pipelines.arguments import is_local_runner
from pipelines.beam_flags import check_flags
from pipelines.failures import failure_of
from transforms.errors import UsageError

_FLINK_STREAMING = ["--checkpointing_interval=10000"]  # It takes none unasked, and they hold a follower's position.


class Runner:
    def __init__(self, name: str, flags: Sequence[str], *, following: bool = False) -> None:
        self.is_local = is_local_runner(name)
        # Beam's own DirectRunner would first try to download Prism.
        self._runner = FnApiRunner() if self.is_local else _named(name)
        self._on_flink = type(self._runner).__name__ == "FlinkRunner"
        self._on_dataflow = type(self._runner).__name__ == "DataflowRunner"
        check_flags(flags, on_flink=self._on_flink)
        self.options = PipelineOptions([*self._defaults(name, following), *flags])
        FileSystems.set_options(self.options)  # Files are looked for before there is a pipeline.
        if folder := self.options.view_as(GoogleCloudOptions).temp_location:
            with explained("Cannot use --temp_location"):
                FileSystems.get_filesystem(folder)
        self.saved_as = saved_as(self.options)
        self.instead_of_waiting = self._instead_of_waiting()
        if self.instead_of_waiting and self.workers_share_process:
            raise UsageError(
                "The workers would end with this command, so the job cannot be saved or left running. "
                "Name a cluster's runner and its workers, as in --runner=FlinkRunner --environment_type=EXTERNAL."
            )
        if self._on_flink and self.instead_of_waiting:
            # The job server submits in the background, so it could be stopped before it had done so.
            self.options.view_as(FlinkRunnerOptions).flink_submit_uber_jar = not self.saved_as

    @property
    def workers_share_process(self) -> bool:
        environment = self.options.view_as(PortableOptions).environment_type
        # With no cluster named, Beam starts Flink on this machine and runs the workers here.
        in_process = type(self._runner).__name__ in ("FnApiRunner", "BundleBasedDirectRunner", "PrismRunner")
        return self.is_local or environment == "LOOPBACK" or ((self._is_embedded or in_process) and not environment)

    def pipeline(self) -> beam.Pipeline:
        try:
            return beam.Pipeline(self._runner, self.options)
        except ValueError as error:
            raise UsageError(" ".join(str(error).split())) from None

    def run(self, pipeline: beam.Pipeline, *, verbose: bool) -> None:
        """Raises the error that a step raised, rather than the runner's account of it."""
        failures = _StopOnFailure()
        steps = logging.getLogger("apache_beam.runners.common")
        if self.is_local:
            steps.addHandler(failures)
        try:
            # For other runners, workers in this process print each error with its traceback.
            with nullcontext() if verbose or self.is_local else redirect_stderr(io.StringIO()):
                result = pipeline.run()
                if not self.instead_of_waiting or (self.saved_as and not self._on_dataflow):  # A job writes the jar.
                    result.wait_until_finish()
        except Exception as error:
            if str(error).startswith("KeyboardInterrupt"):  # A lone worker runs in this thread, and Beam wraps it.
                raise KeyboardInterrupt from None
            if self.is_local:
                raise failures.first or failure_of(error, otherwise=error) from None
            raise failure_of(error) from error
        finally:
            steps.removeHandler(failures)

    @property
    def _is_embedded(self) -> bool:
        return self._on_flink and self.options.view_as(FlinkRunnerOptions).flink_master in ("[auto]", "[local]")

    def _defaults(self, name: str, following: bool) -> list[str]:
        if self.is_local:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            return [f"--direct_num_workers={1 if following else min(cores, MOST_CONNECTIONS)}"]
        streaming = ["--streaming", *(_FLINK_STREAMING if self._on_flink else [])]
        return [f"--runner={name}", *(streaming if following else [])]

    def _instead_of_waiting(self) -> str | None:
        """What the command has to say, if it ends before any row is loaded."""
        launch_file = self.options.view_as(GoogleCloudOptions).template_location
        jar = self.options.view_as(PortableOptions).output_executable_path
        if (launch_file and not self._on_dataflow) or (jar and self._on_dataflow):
            raise UsageError("--template_location is for Dataflow, and --output_executable_path for Flink.")
        if self._on_dataflow and self.options.view_as(TestOptions).dry_run:
            return "The job translates for Dataflow. It was not submitted."
        if self.saved_as:
            return f"Saved the job as {self.saved_as}. It has not run."
        if not launch_file and not self.options.view_as(StandardOptions).no_wait_until_finish:
            return None
        if self._on_flink and self._is_embedded:
            raise UsageError("--no_wait_until_finish needs a standing cluster. Name it with --flink_master.")
        return "Submitted the job. It runs without this command."


def _named(name: str) -> PipelineRunner:
    if name.lower() in ("dataflow", "dataflowrunner"):
        with needs("gcp"):
            import_module("google.cloud.storage")
    try:
        return create_runner(name)
    except (ValueError, ImportError, TypeError, AttributeError):
        raise UsageError(f"There is no runner {name!r} here. Common ones are DirectRunner and FlinkRunner.") from None


class _StopOnFailure(logging.Handler):
    """Beam logs a step's error at once, but raises it only after the other workers have done their whole share."""

    first: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.msg, BaseException):
            self.first = self.first or record.msg
            monitor.stopped.set()
