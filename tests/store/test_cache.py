import mmap
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from insulab.errors import InputError
from insulab.store.cache import cached


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("INSULAB_CACHE", str(tmp_path))
    monkeypatch.setenv("INSULAB_CACHE_GB", "0.001")
    return tmp_path


def entries(root):
    return list(root.glob("*/entries/*"))


def is_kept(key):
    def miss():
        raise LookupError

    try:
        cached(key, miss)
    except LookupError:
        return False
    return True


@pytest.mark.parametrize("data", [b"", b"photo"])
def test_a_hit_is_a_read_only_mapping(data):
    assert cached("../a key", lambda: data) == data
    view = cached("../a key", lambda: b"made again")
    assert view == data
    assert view.readonly
    assert isinstance(view.obj, mmap.mmap)


def test_make_may_use_the_cache():
    assert cached("decoded", lambda: bytes(cached("raw", lambda: b"a")) * 2) == b"aa"
    assert is_kept("raw")


def test_a_failed_make_blocks_nobody():
    assert not is_kept("a")
    assert cached("a", lambda: b"1") == b"1"


def test_racing_processes_make_each_entry_once(python):
    script = """
        import time
        from insulab.store.cache import cached
        print(flush=True)
        input()
        for key in "abcde":
            assert cached(key, lambda: print(key) or time.sleep(0.05) or b"1") == b"1"
    """
    workers = [python(script) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sorted(key for worker in workers for key in worker.stdout.read().split()) == list(
        "abcde"
    )
    assert [worker.wait() for worker in workers] == [0, 0, 0]


def test_the_least_recently_used_go_first(root):
    for key in "abcd":
        cached(key, lambda: bytes(220_000))
    for age, path in enumerate(entries(root)):
        os.utime(path, (age, age))
    assert is_kept("a")
    assert is_kept("c")
    cached("e", lambda: bytes(400_000))
    assert [key for key in "abcde" if is_kept(key)] == ["a", "c", "e"]


def test_eviction_keeps_the_bound_and_harms_no_reader(root):
    def use(number):
        data = bytes([number % 20]) * 200_000
        return cached(str(number % 20), lambda: data), data

    with ThreadPoolExecutor(4) as pool:
        assert all(view == data for view, data in list(pool.map(use, range(100))))
    assert 0 < sum(path.stat().st_size for path in entries(root)) <= 1_000_000


def test_what_does_not_fit_is_returned_and_evicts_nothing():
    cached("small", lambda: b"1")
    assert cached("huge", lambda: bytes(2_000_000)) == bytes(2_000_000)
    assert is_kept("small")
    assert not is_kept("huge")


def test_the_cache_leaves_room_on_a_nearly_full_disk(root, monkeypatch):
    usage = shutil.disk_usage(root)._replace(free=150_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert cached("a", lambda: bytes(100_000)) == bytes(100_000)
    assert entries(root) == []


def test_an_entry_cut_short_is_made_again(root):
    cached("a", lambda: bytes(100))
    os.truncate(entries(root)[0], 50)
    assert cached("a", lambda: b"again") == b"again"


def test_the_cache_may_be_deleted_at_any_time(root):
    cached("a", lambda: b"1")
    shutil.rmtree(root)
    assert cached("a", lambda: b"2") == b"2"


@pytest.mark.parametrize("size", ["20GB", "-1", "nan"])
def test_a_bad_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("INSULAB_CACHE_GB", size)
    with pytest.raises(InputError, match="INSULAB_CACHE_GB"):
        cached("a", lambda: b"")


def test_a_bad_folder_is_refused(root, monkeypatch):
    (root / "file").touch()
    monkeypatch.setenv("INSULAB_CACHE", str(root / "file"))
    with pytest.raises(InputError, match="Set INSULAB_CACHE"):
        cached("a", lambda: b"")
