import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from insulab.errors import InputError, InsulabError
from insulab.store.files import open_folder, read_file


def names(folder, prefix=""):
    return [entry.name for entry in folder.list(prefix)]


@pytest.mark.parametrize("name", ["a.txt", "deep/er/a.txt", "绝缘子 1+2%20#?&.jpg"])
def test_a_file_is_written_read_listed_and_deleted(folder, name):
    assert not folder.exists(name)
    folder.write(name, b"content")
    assert folder.exists(name)
    assert folder.read(name) == read_file(f"{folder}/{name}") == b"content"
    assert [entry[:2] for entry in folder.list()] == [(name, 7)]
    folder.delete(name)
    folder.delete(name)
    assert folder.list() == []


def test_what_is_not_a_file_is_not_found(folder):
    folder.write("sub/a", b"")
    for name in ("absent", "sub", "sub/a/below", ""):
        assert not folder.exists(name)
        with pytest.raises(FileNotFoundError):
            folder.read(name)


def test_a_location_is_empty_unless_it_is_a_file_or_holds_one(folder):
    assert folder.is_empty()
    folder.write("sub/a", b"")
    assert [(folder / name).is_empty() for name in ("", "sub", "sub/a", "su")] == [0, 0, 0, 1]


def test_listing_is_sorted_recursive_and_by_prefix(folder):
    for name in ("b", "a/z", "a/b/c", "ab"):
        folder.write(name, b"")
    open_folder(f"{folder}-sibling").write("other", b"")
    assert names(folder) == ["a/b/c", "a/z", "ab", "b"]
    assert names(folder, "a") == ["a/b/c", "a/z", "ab"]
    assert names(folder, "a/") == ["a/b/c", "a/z"]
    assert names(folder / "a") == ["b/c", "z"]
    assert names(folder / "absent") == names(folder / "b") == []


def test_the_stamp_changes_with_the_content(folder):
    folder.write("a", b"1")
    (before,) = folder.list()
    assert folder.list() == [before]
    time.sleep(0.02)  # a tick of the file system's clock
    folder.write("a", b"2")
    assert folder.list()[0].stamp != before.stamp


@pytest.mark.parametrize("name", ["../a", "sub/../../a", "/a", "//a", "a\0"])
def test_names_cannot_leave_the_folder(folder, name):
    for use in (folder.read, folder.exists, folder.delete, folder.__truediv__):
        with pytest.raises(InputError, match="not inside"):
            use(name)
    with pytest.raises(InputError, match="not inside"):
        folder.write(name, b"")
    with pytest.raises(InputError, match="not inside"):
        folder.list(f"{name}/")


def test_folders_are_values(folder):
    same = [pickle.loads(pickle.dumps(folder)), open_folder(f"{folder}/"), folder / "."]
    assert {folder, *same} == {folder}
    assert str(folder / "sub") == f"{folder}/sub"
    assert (folder.local is None) == str(folder).startswith("s3://")


def test_json_round_trips_and_damage_is_named(folder):
    folder.write_json("a.json", {"class": "绝缘子"})
    assert folder.read_json("a.json") == {"class": "绝缘子"}
    folder.write("a.json", b'{"cla')
    with pytest.raises(InputError, match=r"a\.json is not valid JSON"):
        folder.read_json("a.json")


def test_the_write_check_leaves_nothing(folder):
    folder.check_writable()
    assert folder.list() == []


def test_swap_writes_only_over_what_it_expects(folder):
    assert not folder.swap("a", b"0", b"1")
    assert folder.swap("a", None, b"1")
    assert not folder.swap("a", None, b"2")
    assert not folder.swap("a", b"0", b"2")
    assert folder.swap("a", b"1", b"2")
    assert folder.read("a") == b"2"
    assert names(folder) == ["a"]


def test_a_swap_sent_twice_succeeds_twice(folder):
    assert [folder.swap("a", None, b"1") for _ in range(2)] == [True, True]
    assert [folder.swap("a", b"1", b"2") for _ in range(2)] == [True, True]


def test_one_of_many_racing_swaps_wins(folder, request):
    if not folder.local and not request.getfixturevalue("s3_server").is_minio:
        pytest.skip("moto does not make conditional writes atomic")

    def attempt(expected, data):
        return folder.swap("a", expected, data)

    for round_, expected in enumerate([None, b"start"]):
        values = [b"%d %d" % (round_, n) for n in range(8)]
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(attempt, [expected] * 8, values))
        assert won.count(True) == 1
        assert folder.read("a") == values[won.index(True)]
        folder.write("a", b"start")


def test_a_kill_while_writing_leaves_a_whole_file(folder, python):
    writer = python(
        """
        import itertools, sys
        from insulab.store.files import open_folder
        for letter in itertools.cycle([b"a", b"b"]):
            open_folder(sys.argv[1]).write("big", letter * 2_000_000)
            print(flush=True)
        """,
        folder,
    )
    writer.stdout.readline()
    whole = (b"a" * 2_000_000, b"b" * 2_000_000)
    assert all(folder.read("big") in whole for _ in range(10))
    writer.kill()
    writer.wait()
    assert folder.read("big") in whole
    assert names(folder) == ["big"]


def test_a_full_disk_is_named_and_keeps_the_old_file(tmp_path, full_disk):
    folder = open_folder(tmp_path)
    folder.write("a", b"old")
    with full_disk(), pytest.raises(InsulabError, match="the disk is full") as error:
        folder.write("a", b"new")
    assert not isinstance(error.value, InputError)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_file_in_place_of_the_folder_is_bad_input(tmp_path):
    (tmp_path / "runs").touch()
    with pytest.raises(InputError, match="Check the path"):
        open_folder(tmp_path / "runs" / "one").check_writable()


def test_links_are_followed_but_not_in_circles(tmp_path):
    open_folder(tmp_path).write("elsewhere/a.jpg", b"")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    (tmp_path / "data/broken").symlink_to(tmp_path / "absent")
    assert names(open_folder(tmp_path / "data")) == ["broken", "images/a.jpg"]


def test_paths_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert open_folder("runs").local == open_folder("~/x/../runs").local == tmp_path / "runs"


@pytest.mark.parametrize("location", ["gs://hidden/a", "s3://", "s3://key:hidden@bucket/a"])
def test_other_urls_are_refused_without_being_repeated(location):
    with pytest.raises(InputError, match="s3://bucket/prefix") as error:
        open_folder(location)
    assert "hidden" not in str(error.value)


def test_local_use_imports_no_heavy_library(python, tmp_path):
    script = """
        import sys
        from insulab.store import cache, files, lease, record
        files.open_folder(sys.argv[1]).check_writable()
        print({"boto3", "ray", "torch"} & set(sys.modules))
    """
    assert python(script, tmp_path).stdout.read() == "set()\n"
