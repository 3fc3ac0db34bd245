import json
import tracemalloc

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import ExifTags, Image

import insulab
from insulab.datasets.loading import read_dataset
from insulab.datasets.settings import DataSettings
from insulab.datasets.strings import cut_strings
from insulab.models.inspection.exif import origin_of
from insulab.models.inspection.findings import Origin, report_on
from insulab.models.inspection.inspector import Inspector
from insulab.models.inspection.journal import open_journal
from insulab.models.inspection.lanes import in_lanes
from insulab.models.inspection.tables import write_tables
from insulab.store.files import open_folder


@pytest.fixture
def mixed(flight, paint):
    folder = flight(
        a=paint(),
        b=paint({0.8: "red"}),
        c=paint({0.2: "blue"}),
        d=np.zeros((50, 50, 3), np.uint8),
        e=paint(box=(160, 100, 120, 10, 0)),
    )
    (folder / "f.png").write_bytes((folder / "a.png").read_bytes()[:300])
    for name in ("g.heic", "h.mp4", "notes.txt", "._a.png"):
        (folder / name).write_bytes(b"other")
    return folder


def snapshot(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "lease" not in p.name)
    return {path: path.read_bytes() for path in files}


def test_every_input_has_a_row_and_a_status(inspect, mixed, table, out):
    summary = inspect(mixed)
    statuses = ["normal", "defective", "defective", "no insulator found", "cannot assess"]
    assert [row["status"] for row in table()] == [*statuses, *["unreadable"] * 3]
    assert "damaged" in table()[5]["note"]
    assert (summary["photos"], summary["defects"]) == (8, {"broken": 2})
    findings = pq.read_table(out / "findings.parquet").to_pylist()
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in findings]
    assert as_text == table("findings")
    assert all(cv2.imread(out / row["annotated"]) is not None for row in table()[:5])


def test_the_labelme_folder_is_a_data_set(inspect, mixed, out):
    inspect(mixed)
    dataset = read_dataset(DataSettings(path=str(out / "labelme")))
    labels = [[s.label for s in cut_strings(photo, dataset.classes)] for photo in dataset.photos]
    assert labels == [["normal"], ["broken"], ["broken"], [], []]


def test_a_classifier_alone_gives_labelme_a_class_for_each_photo(inspect, flight, paint, out):
    cuts = {n: paint(marks)[80:120, 40:280] for n, marks in (("a", {}), ("b", {0.5: "blue"}))}
    inspect(flight(**cuts), detector=None)
    photos = read_dataset(DataSettings(path=str(out / "labelme"))).photos
    assert [photo.label for photo in photos] == ["normal", "broken"]


def test_time_and_position_come_from_exif(inspect, paint, tmp_path, table, out):
    exif, photo = Image.Exif(), tmp_path / "one.jpg"
    exif[ExifTags.IFD.Exif] = {0x9003: "2026:05:04 10:20:30", 0x9011: "+02:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33, 30, 36), 3: "W", 4: (70, 15, 0), 5: 0, 6: 512.5}
    Image.fromarray(paint({0.5: "red"})).save(photo, exif=exif, quality=98, subsampling=0)
    assert inspect(photo)["located"] == 1
    [row], place = table(), json.loads((out / "findings.geojson").read_text())["features"][-1]
    assert (row["time"], row["altitude"]) == ("2026-05-04T10:20:30+02:00", "512.5")
    assert place["geometry"]["coordinates"] == [-70.25, -33.51]
    assert place["properties"]["class"] == "broken"

    exif[ExifTags.IFD.Exif] = {0x9003: "0000:00:00 00:00:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0)}
    Image.fromarray(paint()).save(photo, exif=exif)
    assert origin_of("a", photo.read_bytes()) == Origin("a")


def test_names_stay_text_and_apart(inspect, flight, paint, table, out):
    names = ["+1.png", "=SUM(1,2).png", "A.png", "a.bmp", 'sub/塔;"1".png']
    inspect(flight(**dict.fromkeys(names, paint())))
    assert [row["photo"] for row in table()] == ["'+1.png", "'=SUM(1,2).png", *names[2:]]
    assert pq.read_table(out / "findings.parquet")["photo"].to_pylist() == names
    assert len({row["annotated"].lower() for row in table()}) == len(names)


def test_an_interrupted_inspection_resumes(inspect, mixed, table, out, monkeypatch):
    seen, look = [], Inspector.look

    def watched(self, pixels, name):
        seen.append(name)
        if seen.count("c.png") == 1 and name == "c.png":
            raise KeyboardInterrupt
        return look(self, pixels, name)

    monkeypatch.setattr(Inspector, "look", watched)
    with pytest.raises(KeyboardInterrupt):
        inspect(mixed)
    assert not (out / "photos.csv").exists()
    assert inspect(mixed)["inspected"] == 6
    assert (seen.count("a.png"), seen.count("b.png")) == (1, 1)
    assert [row["photo"][0] for row in table()] == list("abcdefgh")


def test_new_and_mended_photos_are_added(inspect, mixed, flight, paint, table, out):
    inspect(mixed)
    (out / "labelme" / "a.json").write_text("corrected")
    assert inspect(flight(f=paint(), i=paint()))["inspected"] == 2
    assert [(row["photo"], row["status"]) for row in table() if row["photo"][0] in "fi"] == [
        ("f.png", "normal"),
        ("i.png", "normal"),
    ]
    assert (out / "labelme" / "a.json").read_text() == "corrected"


def test_earlier_output_is_never_overwritten(inspect, flight, paint, out, models):
    folder = flight(a=paint())
    inspect(folder)
    (out / "photos.csv").write_text("with my remarks")
    before = snapshot(out)
    assert inspect(folder)["inspected"] == 0
    with pytest.raises(insulab.InputError, match="differs in: classifier, most-blur"):
        inspect(folder, classifier=None, most_blur=1)
    with pytest.raises(insulab.InputError, match=r"photos\.csv was edited"):
        inspect(flight(b=paint()))
    with pytest.raises(insulab.InputError, match=r"a\.png has changed"):
        inspect(flight(a=paint({0.5: "red"})))
    with pytest.raises(insulab.InputError, match="already holds other files"):
        insulab.inspect(folder, folder, **models)
    assert snapshot(out) == before


def test_a_table_that_is_edited_while_photos_are_added_is_kept(out):
    with open_journal(open_folder(out), {}, print) as journal:
        (scratch := out.with_name("scratch")).mkdir()
        (scratch / "photos.csv").write_text("ours")
        journal.finish(scratch, {})
        journal.reopen()
        (out / "photos.csv").write_text("with my remarks")
        with pytest.raises(insulab.InputError, match="was edited"):
            journal.finish(scratch, {})
    assert (out / "photos.csv").read_text() == "with my remarks"


def test_output_among_the_photos_is_not_inspected(flight, paint, models):
    folder = flight(a=paint())
    for name in ("first", "first", "second"):
        assert insulab.inspect(folder, folder / name, **models)["photos"] == 1


def test_from_s3_to_s3(s3_bucket, mixed, models):
    bucket = open_folder(s3_bucket)
    for path in mixed.iterdir():
        bucket.write(f"flight/{path.name}", path.read_bytes())
    summary = insulab.inspect(f"{bucket}/flight", f"{bucket}/out", **models, keep="defective")
    assert summary["statuses"]["defective"] == len(bucket.list("out/annotated/")) == 2
    assert insulab.inspect(f"{bucket}/flight/b.png", f"{bucket}/one", **models)["photos"] == 1


def test_explain_draws_the_steps_and_grad_cam(classifier_bundle, flight, paint, out):
    folder = flight(a=paint())
    insulab.inspect(folder, out, classifier=classifier_bundle, explain=True, most_blur=1)
    sheet = cv2.imread(out / "explained" / "a.jpg")
    panels = [p for row in np.array_split(sheet, 2) for p in np.array_split(row, 3, axis=1)]
    assert all(panel[40:].std() > 20 for panel in panels)


def test_lanes_keep_the_order_and_hold_few_jobs():
    taken, before = [], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        jobs = (taken.append(number) or number for number in range(50))
        for place, (job, threads) in enumerate(
            in_lanes(lambda n: (n, torch.get_num_threads()), jobs)
        ):
            assert (job, threads) == (place, 1)
            assert len(taken) <= place + 5
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_the_journal_and_the_tables_take_the_same_memory_for_any_flight(tmp_path):
    def peak(photos):
        tracemalloc.start()
        with open_journal(open_folder(tmp_path / str(photos)), {}, print) as journal:
            for number in range(photos):
                journal.add(report_on(Origin(f"{number}.jpg"), []))
            assert write_tables(journal.reports(), tmp_path)["photos"] == photos
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(3000) < 1.2 * peak(1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detector": None, "classifier": None}, "Give --detector, --classifier, or both"),
        ({"boxes": "a.json"}, "Give only one"),
        ({"mavlink": "udpin:127.0.0.1:1"}, "needs a camera"),
        ({"every": 0}, "--every: Input should be greater"),
        ({"least_score": 0.9}, "is for --boxes"),
        ({"every": 2}, "is for a video"),
    ],
)
def test_wrong_options_are_refused(inspect, flight, paint, out, options, message):
    with pytest.raises(insulab.InputError, match=message):
        inspect(flight(a=paint()), **options)
    assert not out.exists()


def test_wrong_places_are_refused(inspect, flight, paint, models, tmp_path, out):
    with pytest.raises(insulab.InputError, match="There is no JPEG"):
        inspect(tmp_path / "nowhere")
    with pytest.raises(insulab.InputError, match="is no detector: it holds mgfnet"):
        inspect(flight(a=paint()), detector=models["classifier"])
    assert not out.exists()
