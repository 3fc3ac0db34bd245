"""The parts of submitting and of looking after a run that need no cluster."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.requirements import Requirement

from insulab.cluster import probe
from insulab.cluster.job_note import JobNote, jobs_address
from insulab.cluster.payload import stage_code
from insulab.cluster.submission import compare_versions
from insulab.commands import remote
from insulab.errors import InputError
from insulab.store.files import open_folder
from insulab.store.lease import Lease, holder


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    return open_folder(tmp_path / "runs" / "one")


def test_the_payload_is_code_alone_and_probes_a_python_without_libraries(tmp_path):
    stage_code(tmp_path)
    assert (tmp_path / "insulab/presets/demo.yaml").exists()
    assert not list(tmp_path.rglob("aws.yaml")) + list(tmp_path.rglob("*.pyc"))
    (tmp_path / probe.QUESTION_FILE).write_text(json.dumps({"libraries": ["insulab", "torch"]}))
    line = subprocess.check_output([sys.executable, "-S", "-m", probe.__name__], cwd=tmp_path)
    assert json.loads(line[len(probe.MARK) :])["versions"].keys() == {"python", "insulab"}


@pytest.mark.parametrize(
    ("change", "serious", "minor"),
    [
        ({"ray": "2.61.3", "torch": "2.14.1+cu128"}, [], []),
        ({"torch": "2.13.0"}, [], ["torch 2.13.0 (here: 2.14.1)"]),
        ({"torch": None}, ["no torch"], []),
        ({"ray": "2.60.0"}, ["ray 2.60.0 (here: 2.61.0)"], []),
        ({"python": "3.10.4"}, ["python 3.10.4 (needed: >=3.11)"], []),
    ],
)
def test_versions_are_compared(change, serious, minor):
    needed = [Requirement(text) for text in ("python>=3.11", "ray[default]", "torch")]
    here = {"python": "3.11.7", "ray": "2.61.0", "torch": "2.14.1"}
    assert compare_versions(needed, here, here | change) == (serious, minor)


def test_the_probe_wants_the_same_folder_and_not_just_the_same_path(run):
    run.write("study.yaml", b"")
    assert "cannot see the storage" in probe.unseen(str(run), "witness", {})
    run.write("witness", b"")
    assert probe.unseen(str(run), "witness", {"data.path": str(run)}) is None


def test_the_probe_blames_the_clusters_own_aws_settings(s3_bucket, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    problem = probe.unseen(s3_bucket, "witness", {})
    assert problem.startswith("On the cluster")
    assert "credentials" in problem


def test_addresses_are_made_plain():
    assert jobs_address("head:8265") == jobs_address("http://head:8265/") == "http://head:8265"


@pytest.mark.parametrize(
    "text", ["", "auto", "ray://head:10001", "http://me:hidden@head", "head?t=hidden", "head:port"]
)
def test_other_addresses_are_refused_without_being_repeated(text):
    with pytest.raises(InputError, match="dashboard") as error:
        jobs_address(text)
    assert "hidden" not in str(error.value)


def test_an_address_that_someone_else_noted_is_not_contacted(run, closed_port, capsys):
    run.write_json("job.json", {"address": f"http://127.0.0.1:{closed_port}", "job": "theirs"})
    remote.status(str(run))
    (line,) = capsys.readouterr().err.splitlines()
    assert "give --address" in line


def test_a_run_outlives_its_cluster(run, closed_port, capsys, monkeypatch):
    monkeypatch.setattr(
        "ray.dashboard.modules.dashboard_sdk.get_auth_headers_if_auth_enabled", dict
    )
    JobNote(f"http://127.0.0.1:{closed_port}", "ours").write(run)
    run.write("logs/insulab.log", b"sweep 4/4\n")
    remote.logs(str(run))
    out, err = capsys.readouterr()
    assert out == "sweep 4/4\n"
    assert "No Ray cluster answers" in err


def test_a_local_run_is_watched_followed_and_stopped(run, capsys):
    holding, stopped = threading.Event(), threading.Event()

    def drive():
        with Lease(run, on_stop=stopped.set):
            run.write("logs/insulab.log", b"one\n")
            holding.set()
            assert stopped.wait(30)
            run.write("logs/insulab.log", b"one\ntwo\n")

    with ThreadPoolExecutor() as pool:
        driver = pool.submit(drive)
        assert holding.wait(30)
        following = pool.submit(remote.logs, str(run), follow=True, as_json=True)
        remote.status(str(run), as_json=True)
        remote.stop(str(run), as_json=True)
        assert holder(run) is None
        driver.result()
        following.result()
    answers = {}
    for line in capsys.readouterr().out.splitlines():
        answers |= json.loads(line)
    assert (answers["state"], answers["stopped"], answers["log"]) == ("running", True, "one\ntwo\n")

    remote.stop(str(run))
    assert "No driver holds" in capsys.readouterr().out


@pytest.mark.parametrize("command", [remote.status, remote.logs, remote.stop])
def test_a_folder_that_is_no_run_is_refused(run, command):
    with pytest.raises(InputError, match="is not a run"):
        command(str(run))
