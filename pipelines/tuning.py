"""Settings of the interpreter, which only a command may change."""

import gc
import sys


def tune_for_messages() -> None:
    """Kafka's client makes an object of each message, and holds the interpreter's lock while it does.

    Arrow's many short calls on other threads would each wait 5 ms to get the lock back, and the garbage collector would
    look through every batch of messages many times.
    """
    sys.setswitchinterval(0.0003)
    gc.set_threshold(100_000)
