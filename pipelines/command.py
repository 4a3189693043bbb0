"""What surrounds a job on the command line: options, messages, the report file and the exit status."""

import atexit
import gc
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from pipelines.arguments import Command

__all__ = ["Command", "run_command"]


def run_command(command: Command) -> NoReturn:
    started = time.monotonic()
    options, beam_flags = command.parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Beam warns about its optional parts as it is imported, and logs each error with a traceback before raising it.
    logging.basicConfig(level=logging.INFO, handlers=None if options.verbose else [logging.NullHandler()])
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads would only spin.
    try:
        # Looking for garbage among the objects of Beam's import takes a tenth of a small load's time.
        gc.disable()
        from pipelines.launch import launch

        plan = import_module(command.planner).plan
        gc.freeze()
        gc.enable()
        status: int = launch(lambda: plan(options, beam_flags), options, started)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        status = 1
    atexit._run_exitfuncs()  # Beam stops its job server there.
    with suppress(OSError):  # A reader that has gone, such as `head`, changes nothing about the load.
        sys.stdout.flush()
    # The job has cleaned up. A stopped worker may still be waiting for the network, and must not hold up the exit.
    os._exit(status)
