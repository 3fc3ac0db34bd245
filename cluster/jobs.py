"""Ray's Jobs API, with time limits and with errors in plain words."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from insulab.errors import STOPPED, InputError, InsulabError

STOP_SECONDS = 60  # for a driver to store its last rows, before Ray kills it
WATCH_SECONDS = 30  # between asking after a job whose log is being followed

_TIMEOUTS = (5, 120)  # to connect, and to answer
_CHATTY_LOGGERS = (
    "ray.dashboard.modules.dashboard_sdk",
    "ray.dashboard.modules.job.sdk",
    "ray._private.runtime_env.packaging",
)
_VARIABLES = {
    "PYTHONUNBUFFERED": "1",
    "RAY_JOB_STOP_SIGNAL": "SIGINT",  # else Ray blocks it, and a stop through the lease is unheard
    "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS),
}


class _Client(JobSubmissionClient):
    def __init__(self, address: str) -> None:
        # Ray lets these variables win over the address it is given.
        names = {"RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"}.intersection(os.environ)
        hidden = {name: os.environ.pop(name) for name in names}
        try:
            super().__init__(address)
        finally:
            os.environ.update(hidden)

    def _do_request(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        # Ray's own requests wait for ever.
        return super()._do_request(method, endpoint, timeout=_TIMEOUTS, **options)


@dataclass(frozen=True)
class JobState:
    name: str  # pending, running, succeeded, stopped, failed
    exit_status: int | None
    message: str

    @property
    def has_ended(self) -> bool:
        return self.name not in ("pending", "running")


class Cluster:
    """The cluster whose dashboard is at an http(s) address. Ray finds the token."""

    def __init__(self, address: str) -> None:
        for name in _CHATTY_LOGGERS:
            logging.getLogger(name).setLevel(logging.WARNING)
        self.address = address
        try:
            self.client = _Client(address)
        except AuthenticationError:
            raise InputError(
                f"The cluster at {address} rejected this machine's token, or there is none. "
                "Run `ray get-auth-token` on the head, and put the token in RAY_AUTH_TOKEN or "
                "in ~/.ray/auth_token here. For a cluster without tokens, set "
                "RAY_AUTH_MODE=disabled."
            ) from None
        except (OSError, RuntimeError, ValueError, LookupError):
            raise InputError(
                f"No Ray cluster answers at {address}. Give the address of its dashboard (port "
                "8265 by default), and check that the head and any tunnel to it are up."
            ) from None

    def find(self, job_id: str) -> "Job | None":
        """None for a job that the cluster does not know, as after a restart."""
        job = Job(self, job_id)
        with job.client() as client:
            return job if any(info.submission_id == job_id for info in client.list_jobs()) else None


@dataclass(frozen=True)
class Job:
    cluster: Cluster
    id: str

    def start(self, command: str, folder: Path) -> None:
        """Run `command` on the head, in a copy of `folder`.

        Nothing of this machine's environment goes along: Ray shows a job's variables to everyone.
        """
        with self.client() as client:
            client.submit_job(
                submission_id=self.id,
                entrypoint=command,
                runtime_env={"working_dir": str(folder), "env_vars": _VARIABLES},
            )

    def state(self) -> JobState:
        with self.client() as client:
            info = client.get_job_info(self.id)
        name, message = info.status.value.lower(), info.message or ""
        # To Ray, a driver that was stopped through its lease has failed. It quotes the last lines.
        return JobState("stopped" if STOPPED in message else name, info.driver_exit_code, message)

    def wait(self, seconds: float) -> JobState:
        """The job's state once it has ended, or after `seconds`."""
        deadline = time.monotonic() + seconds
        while not (state := self.state()).has_ended and time.monotonic() < deadline:
            time.sleep(0.2)
        return state

    def log(self) -> str:
        with self.client() as client:
            return client.get_job_logs(self.id)

    def follow(self, show: Callable[[str], object]) -> None:
        """Pass the job's log to `show`, from its start until the job ends."""

        async def tail() -> None:
            async for text in client.tail_job_logs(self.id):
                show(text)

        async def watched() -> None:
            # A connection that drops without a word would leave the tail waiting for ever.
            tailing, ended = asyncio.create_task(tail()), False
            while not (await asyncio.wait([tailing], timeout=WATCH_SECONDS))[0]:
                if ended:
                    return
                ended = self.state().has_ended
            await tailing

        with self.client() as client:
            asyncio.run(watched())

    def stop(self) -> bool:
        """End the job and wait for that. False if it had ended already."""
        if self.state().has_ended:
            return False
        with self.client() as client:
            deadline = time.monotonic() + STOP_SECONDS + 10
            # Ray drops a request that comes before the job's supervisor is up.
            while time.monotonic() < deadline:
                client.stop_job(self.id)
                if self.wait(2).has_ended:
                    return True
        raise InsulabError(f"Job {self.id} was told to stop, and has not yet.")

    def forget(self) -> None:
        """Take an ended job off the cluster's list."""
        with self.client() as client:
            client.delete_job(self.id)

    @contextmanager
    def client(self) -> Iterator[JobSubmissionClient]:
        """Ray's client, with its errors explained."""
        address = self.cluster.address
        try:
            yield self.cluster.client
        except (requests.RequestException, aiohttp.ClientError, AuthenticationError):
            raise InsulabError(
                f"Lost contact with the cluster at {address}. Job {self.id} may still be running."
            ) from None
        except RuntimeError as error:
            answer = str(error).strip(" .\n").rpartition("\n")[2]  # the end of Ray's traceback
            raise InsulabError(f"Job {self.id} at {address}: {answer}.") from None
