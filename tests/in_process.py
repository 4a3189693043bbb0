"""Running a command without the cost of a new process."""

import signal
import time

from connectors.monitor import monitor
from pipelines import assembly, formats
from pipelines.arguments import Command
from pipelines.launch import launch


def parse(*arguments, module="load"):
    """The command's planner, with what it takes."""
    if module == "run":
        return formats.plan, *Command("pipelines.run", "", options=formats.RunOptions).parse(arguments)
    return assembly.plan, *Command("pipelines.load", "").parse(arguments)


def planned(*arguments):
    """The job of `pipelines.run`."""
    plan, options, flags = parse(*arguments, module="run")
    return plan(options, flags)


def run_in_process(*arguments, module="load"):
    """The exit status."""
    plan, options, flags = parse(*arguments, module=module)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return int(launch(lambda: plan(options, flags), options, time.monotonic()))
    finally:
        monitor.stopped.clear()  # It must stay the same object, since retry policies hold on to it.
        vars(monitor).update(vars(type(monitor)()), stopped=monitor.stopped)
        for number, handler in handlers.items():
            signal.signal(number, handler)
