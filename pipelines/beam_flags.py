"""Checking the options that pass through to Beam."""

import argparse
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions

from connectors.lanes import SinkOptions
from pipelines.arguments import unknown_option_message
from transforms.errors import UsageError

# Only Beam's Java side declares these, in FlinkPipelineOptions.
_FLINK_OPTIONS = """
    allow_non_restored_state attached_mode auto_watermark_interval checkpoint_timeout_millis checkpointing_interval
    checkpointing_mode disable_metrics enable_stable_input_drain execution_mode_for_batch execution_retry_delay
    externalized_checkpoints_enabled fail_on_checkpointing_errors faster_copy finish_bundle_before_checkpointing
    flink_conf_dir force_slot_sharing_group force_unaligned_checkpoint_enabled job_check_interval_in_secs
    latency_tracking_interval load_balance_bundles max_bundle_size max_bundle_time_mills min_pause_between_checkpoints
    num_concurrent_checkpoints number_of_execution_retries object_reuse operator_chaining report_checkpoint_duration
    retain_externalized_checkpoints_on_cancellation savepoint_path shutdown_sources_after_idle_ms state_backend
    state_backend_storage_path unaligned_checkpoint_enabled
"""


def check_flags(flags: Sequence[str], *, on_flink: bool) -> None:
    """Beam ignores an option that it does not know, and accepts any prefix of one that it does."""
    if not flags:
        return
    parser = argparse.ArgumentParser(
        add_help=False, allow_abbrev=False, conflict_handler="resolve", exit_on_error=False
    )
    for name in _FLINK_OPTIONS.split() if on_flink else ():
        parser.add_argument(f"--{name}", nargs="?")
    for options in PipelineOptions.__subclasses__():
        if options.__module__ == PipelineOptions.__module__ or options is SinkOptions:
            options._add_argparse_args(parser)  # type: ignore[arg-type]
    try:
        known, unknown = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise UsageError(f"{error}.") from None
    if unknown:
        raise UsageError(unknown_option_message(unknown[0], parser._option_string_actions))
    if known.direct_num_workers < 0:
        raise UsageError("--direct_num_workers cannot be negative.")
