"""Starting or joining Ray, with its chatter sent to a log."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO, cast

import ray

from insulab.cluster.private import private_ray
from insulab.errors import InputError
from insulab.progress import console


@contextmanager
def ray_session(address: str | None, log: TextIO) -> Iterator[None]:
    """Use the Ray that the caller has started, else the one at `address`, else a private one."""
    with ExitStack() as stack:
        stack.enter_context(_diverted(cast(TextIO, _Chatter(log))))
        if not ray.is_initialized():
            stack.enter_context(_joined(address) if address else private_ray())
        yield


def on_this_node() -> dict[str, str]:
    """A label selector for actors that should live and die with the driver."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        ray.init(address=address, configure_logging=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"Cannot join Ray at '{address}': {str(error).splitlines()[0]} "
            "Run this on a node of the cluster, or use `insulab submit`."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


class _Chatter(io.TextIOBase):
    """The log, as Ray prints to it. A full disk is for the run's own writes to report."""

    # Ray Train says this every second to a Ray that has no dashboard.
    _NOISE = "State API may be temporarily unavailable"

    def __init__(self, log: TextIO) -> None:
        self._log, self._dropping = log, False

    def write(self, text: str) -> int:
        dropped = self._NOISE in text
        if not dropped and not (self._dropping and text == "\n"):
            with suppress(OSError):
                self._log.write(text)
        self._dropping = dropped
        return len(text)


@contextmanager
def _diverted(log: TextIO) -> Iterator[None]:
    """Send all that Ray and the workers print to `log`. Our own lines still reach the user."""
    handler = logging.StreamHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger = logging.getLogger("ray")
    handlers, logger.handlers = logger.handlers, [handler]
    console.file = console.file  # rich follows sys.stderr until it is given a file
    try:
        with redirect_stdout(log), redirect_stderr(log):
            yield
    finally:
        logger.handlers = handlers
        console.file = None  # type: ignore[assignment]
