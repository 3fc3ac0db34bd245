"""`submit`, and the commands that look after a run from another terminal."""

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import insulab
from insulab.commands.common import JsonOption, OverridesArgument, RunArgument, StudyArgument, show
from insulab.errors import InputError, InsulabError
from insulab.models.classifier.settings import NAMED_WEIGHTS
from insulab.progress import say

COMMANDS = ("submit", "status", "logs", "stop")

if TYPE_CHECKING:
    from insulab.cluster.jobs import Job, JobState
    from insulab.store.files import Folder

_LOG = "logs/insulab.log"
_STOP_SECONDS = 60

Address = Annotated[
    str | None,
    typer.Option(help="The cluster's dashboard, for a job that was submitted from elsewhere."),
]


def submit(
    study: StudyArgument,
    address: Annotated[
        str, typer.Option(help="The cluster's dashboard, such as http://127.0.0.1:8265.")
    ],
    overrides: OverridesArgument = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is sent.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a study on a Ray cluster, and follow its log. Ctrl-C stops it."""
    from insulab.cluster.job_note import jobs_address
    from insulab.study import load_study

    loaded, address = load_study(study, overrides or ()), jobs_address(address)

    from insulab.cluster.jobs import Cluster
    from insulab.cluster.submission import submit_study
    from insulab.pipeline.identity import as_begun

    cluster, run = Cluster(address), loaded.folder
    loaded = as_begun(loaded)
    inputs = {"data.path": loaded.data.path}
    if loaded.model.weights not in NAMED_WEIGHTS:
        inputs["model.weights"] = loaded.model.weights
    job = submit_study(cluster, loaded.stated_yaml(), run, {k: v for k, v in inputs.items() if v})
    result = {"location": str(run), "job": {"id": job.id, "address": address}}
    if detach:
        show(result, f"Submitted job {job.id}. Follow it: insulab logs --follow {run}", as_json)
        return
    _see_through(job)
    if as_json:  # otherwise the job's log has just ended with the summary
        show(insulab.open_run(str(run)).to_json() | result, "", as_json)


def status(run: RunArgument, address: Address = None, as_json: JsonOption = False) -> None:
    """Say whether a run is going, where, and what it has found so far."""
    from insulab.cluster.job_note import JobNote
    from insulab.store.lease import holder

    folder = _open(run)
    note, (_, job) = JobNote.read(folder), _job(folder, address)
    opened = insulab.open_run(run) if folder.exists("study.yaml") else None
    driver = holder(folder) if opened is None or opened.state == "running" else None
    result: dict[str, Any] = {"location": str(folder), "state": "stopped"}
    result |= (opened.to_json() if opened else {}) | {"driver": None, "job": None}
    lines = [opened.summary() if opened else f"{folder} has no results yet."]
    if driver and driver.alive:
        about = {"host": driver.host, "pid": driver.pid, "since": driver.since.isoformat()}
        result |= {"state": "running", "driver": about}
        lines.append(f"Driver: {driver}")
    elif job and not job.has_ended:
        result["state"] = "running"
        lines = [f"{folder}: running. Its driver is starting, or writing the report."]
    if note:
        state = job.name if job else "unknown"
        result["job"] = {"id": note.job, "address": note.address, "state": state}
        lines.append(f"Last job: {note.job} at {note.address}, {state}")
    show(result, "\n".join(lines), as_json)


def logs(
    run: RunArgument,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the run ends. Ctrl-C leaves it be.")
    ] = False,
    address: Address = None,
    as_json: JsonOption = False,
) -> None:
    """Print a run's log."""
    folder, pieces = _open(run), list[str]()
    job, state = _job(folder, address)

    def write(text: str) -> None:
        if as_json:
            pieces.append(text)
        else:
            print(text, end="", flush=True)

    try:
        if job and state and not (state.has_ended and folder.exists(_LOG)):
            job.follow(write) if follow else write(job.log())
        else:
            for text in _stored_log(folder, follow):
                write(text)
            if job and state and state.name == "failed":  # a crash leaves no line in the run
                say(f"The last job, {job.id}, failed. {state.message}")
    except KeyboardInterrupt:
        say("The run goes on. `insulab stop` ends it.")
    if as_json:
        show({"location": str(folder), "log": "".join(pieces)}, "", as_json)


def stop(run: RunArgument, address: Address = None, as_json: JsonOption = False) -> None:
    """Stop a run, wherever it is going. Finished work is kept, and the same command resumes."""
    folder = _open(run)
    job, _ = _job(folder, address)
    stopped = (job is not None and job.stop()) or _stop_driver(folder)
    text = f"Stopped {folder}. Finished work is kept." if stopped else f"No driver holds {folder}."
    show({"location": str(folder), "stopped": stopped}, text, as_json)


def _open(run: str) -> "Folder":
    from insulab.store.files import open_folder

    folder = open_folder(run)
    if not any(folder.exists(name) for name in ("study.yaml", "job.json", "lease.json")):
        raise InputError(
            f"{folder} is not a run, or has not begun. "
            "Give a run's folder, <storage>/<name>, such as runs/demo."
        )
    return folder


def _job(run: "Folder", address: str | None) -> "tuple[Job, JobState] | tuple[None, None]":
    """The run's last job, if its cluster can be asked. A run outlives its cluster."""
    from insulab.cluster.job_note import JobNote, jobs_address

    note = JobNote.read(run)
    if note is None:
        return None, None
    if address is None and not note.is_from_here():
        say(f"Job {note.job} was submitted from elsewhere. To ask its cluster, give --address.")
        return None, None

    from insulab.cluster.jobs import Cluster

    try:
        job = Cluster(jobs_address(address or note.address)).find(note.job)
        return (job, job.state()) if job else (None, None)
    except InsulabError as error:
        if address is not None:
            raise
        say(f"Going by the run's folder alone. {error}")
        return None, None


def _see_through(job: "Job") -> None:
    try:
        job.follow(sys.stderr.write)
        state = job.state()
    except KeyboardInterrupt:
        say(f"Stopping job {job.id}")
        job.stop()
        raise
    if not state.has_ended:
        raise InsulabError(f"The log broke off, and job {job.id} goes on. See `insulab status`.")
    if state.name == "stopped":
        raise InsulabError(f"Job {job.id} was stopped. The same command goes on from there.")
    if state.name == "failed":
        kind = InputError if state.exit_status == 2 else InsulabError
        reason = "Its log, above, says why." if state.exit_status in (1, 2) else state.message
        raise kind(f"Job {job.id} failed. {reason.splitlines()[0]}")


def _stored_log(run: "Folder", follow: bool) -> Iterator[str]:
    from insulab.store.lease import holder

    shown = 0
    while True:
        goes_on = follow and (driver := holder(run)) is not None and driver.alive
        log = run.read_or_none(_LOG) or b""
        end = log.rfind(b"\n") + 1 if goes_on else len(log)  # never half a character
        yield log[shown:end].decode(errors="replace")
        shown = end
        if not goes_on:
            return
        time.sleep(1)


def _stop_driver(run: "Folder") -> bool:
    from insulab.store.lease import holder, request_stop

    driver = holder(run)
    if driver is None or not driver.alive or not request_stop(run):
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    while holder(run) == driver:
        if time.monotonic() > deadline:
            raise InsulabError(f"The driver ({driver}) was asked to stop, and has not yet.")
        time.sleep(0.2)
    return True
