"""Showing how far a local job has come: a bar on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from connectors.monitor import monitor

_BAR_SECONDS = 0.2
_LINE_SECONDS = 5


@contextmanager
def show_progress(total_bytes: int) -> Iterator[None]:
    """`total_bytes` is 0 if the input's size is not known."""
    done = threading.Event()
    show = _draw_bar if sys.stderr.isatty() and total_bytes else _print_lines
    thread = threading.Thread(target=show, args=(total_bytes, done))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _draw_bar(total_bytes: int, done: threading.Event) -> None:
    started = time.monotonic()
    with tqdm(
        total=total_bytes, leave=False, bar_format="{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
    ) as bar:
        while not done.wait(_BAR_SECONDS):
            bar.n = min(monitor.bytes_read, total_bytes)
            bar.set_description_str(_status(started))


def _print_lines(total_bytes: int, done: threading.Event) -> None:
    started, shown = time.monotonic(), 0
    while not done.wait(_LINE_SECONDS):
        if total_bytes:
            print(f"{min(1, monitor.bytes_read / total_bytes):.0%} read: {_status(started)}", file=sys.stderr)
        elif monitor.rows_read > shown:
            shown = monitor.rows_read
            print(f"{shown:,} rows read", file=sys.stderr)


def _status(started: float) -> str:
    rate = "publishing" if monitor.publishing else f"{monitor.rows_read / (time.monotonic() - started):,.0f} rows/s"
    return f"{monitor.rows_read:,} rows, {rate}"
