"""Ctrl-C, SIGTERM and `insulab stop` all become one KeyboardInterrupt in the main thread."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def request() -> None:
    """From any thread."""
    signal.raise_signal(signal.SIGINT)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGINT is set too, since a shell starts background commands with it ignored."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        s: signal.signal(s, signal.default_int_handler) for s in (signal.SIGINT, signal.SIGTERM)
    }
    if hasattr(signal, "pthread_sigmask"):  # Ray starts a job with it blocked
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
