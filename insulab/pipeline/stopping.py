"""Ctrl-C, SIGTERM and `insulab stop` all become one KeyboardInterrupt in the main thread."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def request() -> None:
    """From any thread. Only a signal sent to the main one wakes it from a blocking call."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGINT is set too, since a shell starts background commands with it ignored."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        s: signal.signal(s, signal.default_int_handler) for s in (signal.SIGINT, signal.SIGTERM)
    }
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # Ray blocks it in a job
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
