"""The one retry policy of all sinks. Beam's local runner never retries a bundle."""

from collections.abc import Callable

import tenacity

from connectors.monitor import monitor

PATIENCE_SECONDS = 60


def retrying(is_transient: Callable[[BaseException], bool]) -> tenacity.Retrying:
    """Retry known temporary failures for as long as a server takes to restart. All else fails at once."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=tenacity.wait_random_exponential(multiplier=0.1, max=5),
        # One slow attempt, such as a long publish, must not use up the patience.
        stop=lambda state: state.idle_for >= PATIENCE_SECONDS or monitor.stopped.is_set(),
        sleep=tenacity.sleep_using_event(monitor.stopped),
        reraise=True,
    )
