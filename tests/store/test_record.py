import io
import itertools
import tempfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insulab.errors import InputError, InsulabError
from insulab.store import record as record_module
from insulab.store import s3_client
from insulab.store.files import open_folder
from insulab.store.guarded import GuardedFolder
from insulab.store.record import Record, read_table
from insulab.store.tables import EPOCHS, EVALUATIONS, TABLES


def rows(*numbers):
    return [{"stage_key": "s", "key": str(number), "number": number} for number in numbers]


def stored(run):
    return read_table(run, EVALUATIONS)["number"].to_pylist()


def files(run):
    return [entry.name for entry in run.list("results/evaluations/")]


def seen_by_a_plain_reader(run):
    tables = (pq.read_table(io.BytesIO(run.read(name))) for name in files(run))
    return [number for table in tables for number in table["number"].to_pylist()]


def fill(run, *numbers, **options):
    record = Record(run, **options)
    for number in numbers:
        record.add(EVALUATIONS, rows(number))
        record.flush()
    return record


class Killed(Exception):
    pass


def test_an_empty_table_has_its_columns(folder):
    for table in TABLES.values():
        assert read_table(folder, table) == table.schema.empty_table()


def test_rows_come_back_as_they_went_in(folder):
    row = dict.fromkeys(EVALUATIONS.schema.names) | rows(1)[0]
    row |= {"metrics": {"loss": 0.5}, "parents": ["a"], "started": datetime(2026, 1, 2, tzinfo=UTC)}
    with Record(folder) as record:
        record.add(EVALUATIONS, [{key: value for key, value in row.items() if value}])
        assert record.rows(EVALUATIONS) == [row]
    assert Record(folder).rows(EVALUATIONS) == [row]
    assert read_table(folder, EVALUATIONS).schema.equals(EVALUATIONS.schema)


def test_rows_are_filtered_whether_stored_or_queued(folder):
    record = fill(folder, 1)
    record.add(EVALUATIONS, [*rows(2), {"stage_key": "other", "key": "1"}])
    assert [row["number"] for row in record.rows(EVALUATIONS, stage_key="s")] == [1, 2]
    assert [row["stage_key"] for row in record.rows(EVALUATIONS, key="1", number=None)] == ["other"]


def test_a_bad_row_is_refused_with_its_batch(tmp_path):
    with Record(open_folder(tmp_path)) as record:
        with pytest.raises(ValueError, match="no column valeu"):
            record.add(EVALUATIONS, [*rows(1), {"valeu": 1}])
        with pytest.raises(pa.ArrowException):
            record.add(EVALUATIONS, [*rows(1), {"value": "high"}])
        assert record.rows(EVALUATIONS) == []


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.lists(st.lists(st.integers(0, 9)) | st.sampled_from(["flush", "compact", "resume"])))
def test_any_history_stores_each_row_once_and_in_order(history):
    with tempfile.TemporaryDirectory() as path:
        run, added = open_folder(path), []
        record = Record(run)
        for step in [*history, "flush"]:
            if isinstance(step, list):
                record.add(EVALUATIONS, rows(*step))
                added += step
            elif step == "compact":
                record.compact()
            else:
                record.flush()
                record = Record(run) if step == "resume" else record
        assert stored(run) == seen_by_a_plain_reader(run) == list(dict.fromkeys(added))


def test_leaving_by_an_exception_flushes(folder):
    def interrupted():
        with Record(folder) as record:
            record.add(EVALUATIONS, rows(1))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert stored(folder) == [1]


def test_details_are_stored_before_their_evaluation(folder):
    allowed = iter([None])
    record = Record(GuardedFolder(folder, lambda: next(allowed)))
    record.add(EVALUATIONS, rows(1))
    record.add(EPOCHS, [{"stage_key": "s", "key": "1", "epoch": 1}])
    with pytest.raises(StopIteration):
        record.flush()
    assert (len(read_table(folder, EPOCHS)), stored(folder)) == (1, [])


def test_the_background_flushes_and_compacts(folder, monkeypatch, eventually):
    monkeypatch.setattr(record_module, "FLUSH_SECONDS", 0.02)
    monkeypatch.setattr(record_module, "MAX_FILES", 2)
    fill(folder, 1, 2)
    with Record(folder) as record:
        record.add(EVALUATIONS, rows(3))
        eventually(lambda: stored(folder) == [1, 2, 3] and len(files(folder)) == 1)


def test_a_full_disk_surfaces_and_loses_nothing(tmp_path, monkeypatch, full_disk, eventually):
    monkeypatch.setattr(record_module, "FLUSH_SECONDS", 0.02)
    run = open_folder(tmp_path)
    with fill(run, 1, 2) as record:
        with full_disk():
            with pytest.raises(InsulabError, match="disk is full"):
                record.compact()
            with pytest.raises(InsulabError, match="disk is full"):
                eventually(lambda: record.add(EVALUATIONS, rows(3)))
            with pytest.raises(InsulabError, match="disk is full"):
                record.add(EVALUATIONS, rows(4))
            assert stored(run) == [1, 2]
        record.flush()
        record.add(EVALUATIONS, rows(5))
    assert seen_by_a_plain_reader(run) == [1, 2, 3, 4, 5]


def test_a_write_that_failed_after_it_landed_is_not_doubled(folder, monkeypatch):
    record, write = Record(folder), type(folder).write

    def lose_the_answer(*arguments):
        write(*arguments)
        raise Killed

    record.add(EVALUATIONS, rows(1))
    with monkeypatch.context() as patch:
        patch.setattr(type(folder), "write", lose_the_answer)
        with pytest.raises(Killed):
            record.flush()
    record.add(EVALUATIONS, rows(2))
    record.flush()
    assert seen_by_a_plain_reader(folder) == [1, 2]


@pytest.mark.parametrize("writes", range(8))
def test_compaction_can_end_after_any_write(folder, writes):
    fill(folder, 1, 2, 3)
    count = itertools.count()

    def guard():
        if next(count) >= writes:
            raise Killed

    with pytest.raises(Killed):
        Record(GuardedFolder(folder, guard)).compact()
    assert stored(folder) == [1, 2, 3]
    plain = seen_by_a_plain_reader(folder)
    assert len(plain) == len(set(plain))

    with Record(folder) as record:
        assert seen_by_a_plain_reader(folder) == [1, 2, 3]
        record.add(EVALUATIONS, rows(3, 4))
        record.compact()
    assert stored(folder) == seen_by_a_plain_reader(folder) == [1, 2, 3, 4]
    assert len(files(folder)) == 1


def test_a_compaction_between_listing_and_reading_hides_nothing(folder, monkeypatch):
    record, list_files = fill(folder, 1, 2, 3), type(folder).list

    def list_then_compact(*arguments):
        entries = list_files(*arguments)
        monkeypatch.setattr(type(folder), "list", list_files)
        record.compact()
        return entries

    monkeypatch.setattr(type(folder), "list", list_then_compact)
    assert stored(folder) == [1, 2, 3]


def test_a_busy_driver_is_read_and_killed_without_loss(folder, python):
    script = """
        import itertools, sys
        from insulab.store.files import open_folder
        from insulab.store.record import Record
        from insulab.store.tables import EVALUATIONS
        with Record(open_folder(sys.argv[1])) as record:
            for n in itertools.count(len(record.rows(EVALUATIONS))):
                record.add(EVALUATIONS, [{"stage_key": "s", "key": str(n), "number": n}])
                record.flush()
                print(n, flush=True)
                if n % 3 == 0:
                    record.compact()
    """
    for _ in range(2):
        driver = python(script, folder)
        for _ in range(7):
            flushed = int(driver.stdout.readline())
            numbers = stored(folder)
            assert numbers == list(range(len(numbers)))
            assert flushed in numbers
        driver.kill()
        flushed = int([flushed, *driver.stdout.read().split()][-1])
    with Record(folder):
        assert seen_by_a_plain_reader(folder) in (list(range(flushed + n)) for n in (1, 2))


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def flip_a_value(data):
    column = pq.read_metadata(io.BytesIO(data)).row_group(0).column(3)
    at = column.data_page_offset - 1  # the last byte of the column's dictionary
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[:-20],
    "flipped": flip_a_value,
    "foreign": lambda data: parquet(pa.table({"x": [1]})),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_never_compacted_away(folder, damage):
    record = fill(folder, 1, 2)
    name = files(folder)[0]
    folder.write(name, DAMAGE[damage](folder.read(name)))
    for use in (lambda: stored(folder), record.compact):
        with pytest.raises(InputError, match=f"{name} is damaged"):
            use()
    folder.delete(name)
    assert stored(folder) == [2]


def test_a_newer_format_is_refused(folder):
    newer = pa.table({"x": [1]}, metadata={"insulab_format": "2"})
    folder.write("results/evaluations/new.parquet", parquet(newer))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        stored(folder)


def test_litter_in_the_folder_is_not_part_of_the_table(folder):
    fill(folder, 1)
    for name in (".DS_Store", "._00000000.parquet", "notes.txt"):
        folder.write(f"results/evaluations/{name}", b"litter")
    assert stored(folder) == [1]


def test_pyarrow_reads_the_folder(tmp_path):
    fill(open_folder(tmp_path), 1, 2)
    assert pq.read_table(tmp_path / "results/evaluations")["number"].to_pylist() == [1, 2]


def test_a_finished_run_of_100_000_evaluations_opens_in_few_requests(s3_bucket, monkeypatch):
    run = open_folder(s3_bucket)
    with Record(run) as record:
        for start in range(0, 100_000, 4000):
            record.add(EVALUATIONS, rows(*range(start, start + 4000)))
            record.flush()
        record.compact()

    sent, request = [], s3_client.request
    monkeypatch.setattr(s3_client, "request", lambda *call: sent.append(call) or request(*call))
    assert sum(len(read_table(run, table)) for table in TABLES.values()) == 100_000
    assert 0 < len(sent) <= 12
