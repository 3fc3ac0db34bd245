"""The commands, as a user runs them, against a real head and a real S3 server."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from insulab.cluster.payload import stage_code
from insulab.store.files import open_folder
from insulab.store.lease import holder
from insulab.store.record import read_table
from insulab.store.tables import EVALUATIONS


@pytest.fixture
def start(ray_head, s3_bucket, tmp_path):
    """Starts a command on a machine with nothing on its disk. `home` names the machine."""
    processes = []

    def start(*arguments, home="laptop", **variables):
        (tmp_path / home).mkdir(exist_ok=True)
        settings = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "INSULAB_"))}
        settings |= {"HOME": str(tmp_path / home), "RAY_AUTH_TOKEN": ray_head.token, **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "insulab", *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=tmp_path / home, env=settings, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def refusal(process):
    out, err = finish(process, status=2)
    assert out == ""
    assert err.count("Error: ") == 1
    return err


def test_a_rejected_token(start, ray_head):
    message = refusal(start("submit", "demo", "--address", ray_head.address, RAY_AUTH_TOKEN="typo"))
    assert "rejected this machine's token" in message
    assert "typo" not in message


def test_an_unreachable_address_whatever_rays_variables_say(start, ray_head, closed_port):
    address = f"127.0.0.1:{closed_port}"
    message = refusal(start("submit", "demo", "--address", address, RAY_ADDRESS=ray_head.address))
    assert f"No Ray cluster answers at http://{address}" in message


def test_data_that_the_cluster_cannot_see(start, ray_head, s3_bucket):
    study = ["demo", f"storage={s3_bucket}", f"data.path={s3_bucket}/absent"]
    message = refusal(start("submit", *study, "--address", ray_head.address))
    assert f"cannot see data.path: it finds nothing at {s3_bucket}/absent" in message
    assert open_folder(s3_bucket).list() == []


def test_a_study_on_s3_is_submitted_stopped_resumed_and_read_elsewhere(
    start, ray_head, s3_bucket, s3_server, tiny_study
):
    bare = subprocess.run([ray_head.python, "-I", "-c", "import insulab"], capture_output=True)
    assert b"No module named 'insulab'" in bare.stderr
    finish(start("data", "synth", f"{s3_bucket}/photos", "--photos", 60))
    run = open_folder(f"{s3_bucket}/runs/tiny")
    submit = ["submit", tiny_study, f"storage={s3_bucket}/runs", f"data.path={s3_bucket}/photos"]
    submit += ["resources.workers=1", "--address", ray_head.address, "--json"]
    printed = []

    def answer(*arguments, **options):
        printed.extend(finish(start(*arguments, **options)))
        return json.loads(printed[-2])

    # Detached, it can be watched, and keeps a second submission out.
    job = answer(*submit, "--detach")["job"]["id"]
    status = answer("status", run, "--json")
    assert (status["state"], status["job"]["id"]) == ("running", job)
    assert "is in use by" in refusal(start(*submit))

    # A machine that knows only the bucket can stop it.
    while len(read_table(run, EVALUATIONS)) == 0:
        about = ray_head.get(f"/api/jobs/{job}").json()
        assert about["status"] in ("PENDING", "RUNNING"), about["message"]
        time.sleep(0.5)
    assert answer("stop", run, "--json", home="elsewhere")["stopped"]
    assert holder(run) is None
    assert "Stopped" in answer("logs", run, "--follow", "--json")["log"]
    assert answer("status", run, "--json")["job"]["state"] == "stopped"
    kept = read_table(run, EVALUATIONS).to_pylist()

    result = answer(*submit)
    assert result["state"] == "finished"
    assert "balanced accuracy" in printed[-1]  # the job's log was followed
    rows = read_table(run, EVALUATIONS).to_pylist()
    assert rows[: len(kept)] == kept
    assert {row["stage"] for row in rows} >= {"sweep", "evolve", "evolve-final", "train"}
    assert "failed" not in {row["status"] for row in rows}
    assert answer("status", run, "--json", home="empty")["test"] == result["test"]
    assert run.exists("report.html")

    # No credential is in any output, job description, payload, log or stored object.
    (payload, *_) = ray_head.folder.glob("ray/session_latest/runtime_resources/*/_ray_pkg_*/")
    assert (payload / "insulab/search/__init__.py").exists()
    on_head = [*payload.rglob("*"), *ray_head.folder.glob("ray/session_latest/logs/**/*")]
    places = {path: path.read_bytes() for path in on_head if path.is_file()}
    places |= {entry.name: run.read(entry.name) for entry in run.list()}
    places |= {"output": "".join(printed).encode(), "jobs": ray_head.get("/api/jobs/").content}
    for secret in (s3_server.secret, ray_head.token):
        assert [place for place, data in places.items() if secret.encode() in data] == []


def test_a_new_ray_worker_waits_out_an_outage(ray_head, tmp_path):
    stage_code(tmp_path)
    (tmp_path / "ask.py").write_text(
        "import ray\n"
        "from insulab.store import s3_client\n"
        "print('patient:', ray.get(ray.remote(s3_client.has_answered).remote()))\n"
    )
    script = (
        "import sys, pathlib; from insulab.cluster.jobs import Cluster, Job\n"
        "job = Job(Cluster(sys.argv[1]), 'ask'); job.start('python ask.py', pathlib.Path.cwd())\n"
        "job.follow(print)"
    )
    variables = os.environ | {"RAY_AUTH_TOKEN": ray_head.token}
    command = [sys.executable, "-c", script, ray_head.address]
    assert b"patient: True" in subprocess.check_output(command, cwd=tmp_path, env=variables)


def test_following_ends_with_the_job_even_if_its_log_goes_silent(ray_head, tmp_path):
    (tmp_path / "follow.py").write_text(
        "import asyncio, pathlib, sys\n"
        "from insulab.cluster import jobs\n"
        "async def silence(job): yield await asyncio.Future()\n"
        "job, jobs.WATCH_SECONDS = jobs.Job(jobs.Cluster(sys.argv[1]), 'silent'), 0.2\n"
        "job.cluster.client.tail_job_logs = silence\n"
        "job.start('true', pathlib.Path.cwd()); job.follow(print); print(job.state().name)\n"
    )
    variables = os.environ | {"RAY_AUTH_TOKEN": ray_head.token}
    command = [sys.executable, "follow.py", ray_head.address]
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, timeout=200)
    assert printed.strip() == b"succeeded"


def test_ctrl_c_stops_the_job(start, ray_head, s3_bucket, tiny_study):
    submit = start("submit", tiny_study, f"storage={s3_bucket}", "--address", ray_head.address)
    assert any("Running entrypoint" in line for line in submit.stderr)
    submit.send_signal(signal.SIGINT)
    assert "Finished work is kept" in finish(submit, status=1)[1]
    status = json.loads(finish(start("status", f"{s3_bucket}/tiny", "--json"))[0])
    assert (status["state"], status["job"]["state"]) == ("stopped", "stopped")
