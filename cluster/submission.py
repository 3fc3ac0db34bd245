"""Sending a study to a cluster, after checking that the cluster can run it."""

import importlib.metadata
import json
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from insulab.cluster import probe
from insulab.cluster.job_note import JobNote
from insulab.cluster.jobs import Cluster, Job
from insulab.cluster.payload import stage_code
from insulab.errors import InputError, InsulabError
from insulab.progress import say
from insulab.store.files import Folder
from insulab.store.lease import holder, in_use

PROBE_SECONDS = 180

_RUN = "exec python -m insulab run study.yaml --address auto"


def submit_study(cluster: Cluster, study: str, run: Folder, inputs: Mapping[str, str]) -> Job:
    """Start `study`, a resolved study file's text, as a job, and note the job in `run`.

    `inputs` are the locations that the job will read, by their study keys.
    """
    _refuse_if_busy(cluster, run)
    job = Job(cluster, f"insulab-{secrets.token_hex(6)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        stage_code(folder)
        (folder / "study.yaml").write_text(study, encoding="utf-8")
        _check_cluster(Job(cluster, f"{job.id}-check"), folder, run, inputs)
        JobNote(cluster.address, job.id).write(run)  # first, so that `stop` can find every job
        try:
            job.start(_RUN, folder)
        except KeyboardInterrupt:
            if cluster.find(job.id):
                job.stop()
            raise
    return job


def compare_versions(
    needed: list[Requirement], here: Mapping[str, str], there: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """The differences that rule a cluster out, and those that only deserve a mention."""
    serious, minor = list[str](), list[str]()
    for need in needed:
        ours, theirs = here.get(need.name, "none"), there.get(need.name)
        if theirs is None:
            serious.append(f"no {need.name}")
        elif not need.specifier.contains(theirs, prereleases=True):
            serious.append(f"{need.name} {theirs} (needed: {need.specifier})")
        elif theirs.split(".")[:2] != ours.split(".")[:2]:
            # Ray's Tune and Train interfaces change between minor releases.
            (serious if need.name == "ray" else minor).append(
                f"{need.name} {theirs} (here: {ours})"
            )
    return serious, minor


def _refuse_if_busy(cluster: Cluster, run: Folder) -> None:
    driver, note = holder(run), JobNote.read(run)
    if driver and driver.alive:
        raise in_use(run, str(driver))
    earlier = cluster.find(note.job) if note else None
    if earlier and not earlier.state().has_ended:  # it takes the lease only after checking the data
        raise in_use(run, f"job {earlier.id}")


def _check_cluster(job: Job, folder: Path, run: Folder, inputs: Mapping[str, str]) -> None:
    installed = importlib.metadata.distribution("insulab")
    requirements = (Requirement(text) for text in installed.requires or ())
    needed = [need for need in requirements if need.marker is None]
    libraries, witness = [need.name for need in needed], f".{job.id}"
    question = {"libraries": libraries, "run": str(run), "witness": witness, "inputs": inputs}
    (folder / probe.QUESTION_FILE).write_text(json.dumps(question))
    run.write(witness, b"")
    try:
        say(f"Checking the cluster at {job.cluster.address}")
        answer = _ask(job, folder)
    finally:
        run.delete(witness)

    needed.append(Requirement(f"python{installed.metadata['Requires-Python']}"))
    serious, minor = compare_versions(needed, probe.versions(libraries), answer["versions"])
    if serious:
        raise InputError(
            f"The cluster's Python, {answer['executable']}, has {', '.join(serious)}. Install "
            "the versions of this machine on every node, and start Ray with that Python on PATH."
        )
    if answer["problem"]:
        raise InputError(answer["problem"])
    if minor:
        say(f"The cluster has {', '.join(minor)}. Results may differ slightly from local ones.")


def _ask(job: Job, folder: Path) -> Any:
    # With that variable the store would take a wrong S3 address for an outage, and wait.
    job.start(f"unset RAY_JOB_ID; exec python -m {probe.__name__}", folder)
    try:
        state = job.wait(PROBE_SECONDS)
        lines = job.log().splitlines()
    finally:
        job.stop()
        job.forget()
    for line in lines:
        if line.startswith(probe.MARK):
            return json.loads(line.removeprefix(probe.MARK))
    if not state.has_ended:
        raise InsulabError(
            f"The cluster did not run a small job in {PROBE_SECONDS} s. See its logs."
        )
    reason = (lines or [state.message])[-1]
    raise InputError(
        f"The cluster could not run a small Python job: {reason}. Start Ray with a `python` on "
        "PATH that has insulab's dependencies."
    )
