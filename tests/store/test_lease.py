import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from insulab.errors import InputError, InsulabError
from insulab.store import lease as lease_module
from insulab.store.files import open_folder
from insulab.store.lease import Lease, holder, request_stop


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, seconds in {"POLL": 0.02, "RENEW": 0.5, "TRUST": 0.6, "TAKEOVER": 5}.items():
        monkeypatch.setattr(lease_module, f"{name}_SECONDS", seconds)


def claim_from_elsewhere(run, renewed):
    # No process here has this id, which must prove nothing about another machine.
    claim = {"token": "theirs", "host": "gpu-7", "machine": "another", "pid": 2**22 + 1}
    run.write_json("lease.json", claim | {"since": 0, "renewed": renewed})


def test_a_lease_is_held_and_released(folder, eventually):
    assert holder(folder) is None
    for _ in range(2):
        with Lease(folder) as lease:
            lease.check()
            assert (holder(folder).pid, holder(folder).alive) == (os.getpid(), True)
        eventually(lambda: holder(folder) is None)
        with pytest.raises(InsulabError, match="lost its lease"):
            lease.check()


def test_a_second_driver_is_told_who_holds_the_run(folder):
    with Lease(folder) as first:
        with pytest.raises(InputError, match=f"in use by process {os.getpid()} on"), Lease(folder):
            pass
        first.check()


def test_one_of_many_racing_drivers_gets_the_run(tmp_path):
    everyone_tried = threading.Barrier(4)

    def drive(_):
        try:
            with Lease(open_folder(tmp_path)):
                everyone_tried.wait(30)
        except InputError:
            everyone_tried.wait(30)
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(drive, range(4))) == 1


def test_a_driver_killed_on_this_machine_is_replaced_at_once(folder, python, eventually, capsys):
    script = """
        import sys
        from insulab.store.files import open_folder
        from insulab.store.lease import Lease
        with Lease(open_folder(sys.argv[1])):
            input("holding\\n")
    """
    driver = python(script, folder)
    driver.stdout.readline()
    assert holder(folder).pid == driver.pid
    driver.kill()
    eventually(lambda: not holder(folder).alive)
    with Lease(folder):
        assert holder(folder).pid == os.getpid()
    assert "Waiting" not in capsys.readouterr().err


def test_a_silent_driver_elsewhere_is_replaced_whatever_its_clock_said(folder, monkeypatch):
    monkeypatch.setattr(lease_module, "TAKEOVER_SECONDS", 0.3)
    claim_from_elsewhere(folder, renewed=time.time() + 3600)
    assert not holder(folder).alive
    started = time.monotonic()
    with Lease(folder):
        assert time.monotonic() - started >= 0.3
        assert holder(folder).pid == os.getpid()


def test_a_live_driver_elsewhere_is_respected_whatever_its_clock_says(folder):
    claim_from_elsewhere(folder, renewed=0)

    def take():
        with Lease(folder):
            pass

    with ThreadPoolExecutor() as pool:
        taking, looking = pool.submit(take), pool.submit(holder, folder)
        while not (taking.done() and looking.done()):
            claim_from_elsewhere(folder, renewed=time.time() - 3600)
            time.sleep(0.02)
    assert looking.result().alive
    with pytest.raises(InputError, match="on gpu-7"):
        taking.result()


def test_a_lost_lease_stops_its_holder_and_stays_with_the_new_one(folder):
    stopped = threading.Event()
    with Lease(folder, on_stop=stopped.set) as lease:
        claim_from_elsewhere(folder, renewed=time.time())
        assert stopped.wait(30)
        with pytest.raises(InsulabError, match="lost its lease"):
            lease.check()
    assert holder(folder).host == "gpu-7"


def test_a_driver_that_slept_asks_before_it_writes(folder, monkeypatch):
    monkeypatch.setattr(lease_module, "POLL_SECONDS", 3600)
    with Lease(folder) as lease:
        claim_from_elsewhere(folder, renewed=time.time())
        time.sleep(lease_module.TRUST_SECONDS)
        with pytest.raises(InsulabError, match="lost its lease"):
            lease.check()


def test_an_outage_does_not_cost_the_lease(s3_bucket, s3_server, monkeypatch):
    run, stopped = open_folder(s3_bucket), threading.Event()
    with Lease(run, on_stop=stopped.set) as lease:
        with s3_server.away():
            time.sleep(lease_module.TRUST_SECONDS)
        lease.check()
        assert holder(run).pid == os.getpid()
    assert not stopped.is_set()


def test_a_full_disk_is_not_taken_for_a_lost_lease(tmp_path, full_disk):
    with Lease(open_folder(tmp_path)) as lease:
        with full_disk():
            time.sleep(lease_module.TRUST_SECONDS + 0.1)
            with pytest.raises(InsulabError, match="disk is full"):
                lease.check()
        lease.check()


def test_a_stop_request_reaches_only_the_present_holder(folder):
    assert not request_stop(folder)
    stopped = threading.Event()
    with Lease(folder, on_stop=stopped.set) as lease:
        assert request_stop(folder)
        request = folder.read("stop-request")
        assert stopped.wait(30)
        lease.check()  # it still has rows to store

    stopped.clear()
    folder.write("stop-request", request)
    with Lease(folder, on_stop=stopped.set):
        assert not stopped.wait(0.2)


def test_a_damaged_lease_blocks_nobody(folder):
    folder.write("lease.json", b"\0\0\0")
    with Lease(folder):
        assert holder(folder).alive
