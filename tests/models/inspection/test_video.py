import os
import re
import socket
import threading
import time
import tracemalloc
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import common as version_2

import insulab
from insulab.models.inspection.findings import Report
from insulab.models.inspection.inspector import Inspector
from insulab.models.inspection.live import Feed, camera_at
from insulab.models.inspection.mavlink import Vehicle
from insulab.models.inspection.video import Video, on_disk, write_annotated
from insulab.store.files import open_folder

FRAMES = 12


@pytest.fixture
def clip(paint, tmp_path):
    """Its second half shows a defect."""
    path = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 40, (320, 200))
    for frame in range(FRAMES):
        writer.write(paint({0.5: "red"} if frame >= FRAMES / 2 else {})[..., ::-1].copy())
    writer.release()
    return path


def test_a_video_gets_a_row_for_each_frame_and_is_annotated(inspect, clip, table, out):
    inspect(clip, every=4)
    assert [(row["frame"], row["seconds"], row["status"]) for row in table()] == [
        ("0", "0.0", "normal"),
        ("4", "0.1", "normal"),
        ("8", "0.2", "defective"),
    ]
    with closing(Video(str(out / "annotated.mp4"), "")) as video:
        assert (len(list(video.pictures(0, 1))), video.rate) == (3, 10)
    assert [path.name for path in (out / "labelme").glob("*.json")] == ["clip-0000008.json"]


def test_an_interrupted_video_resumes(inspect, clip, table, monkeypatch):
    look = Inspector.look

    def until_the_defect(self, pixels, name):
        if len(findings := look(self, pixels, name)) > 1:
            raise KeyboardInterrupt
        return findings

    with monkeypatch.context() as patch:
        patch.setattr(Inspector, "look", until_the_defect)
        with pytest.raises(KeyboardInterrupt):
            inspect(clip)
    assert inspect(clip)["inspected"] == FRAMES / 2
    assert [int(row["frame"]) for row in table()] == list(range(FRAMES))


def test_a_video_that_breaks_off_says_so(inspect, paint, tmp_path, table):
    path = tmp_path / "cut.avi"
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 2, (320, 200))
    for _ in range(10):
        writer.write(paint())
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    inspect(path)
    assert [table()[i]["status"] for i in (0, -1)] == ["normal", "unreadable"]
    path.write_bytes(b"no video")
    with pytest.raises(insulab.InputError, match="gives no video"):
        inspect(path)


def test_the_frames_after_damaged_ones_are_inspected(inspect, paint, tmp_path, table):
    path = tmp_path / "damaged.mov"
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 2, (320, 200))
    for marks in [{}] * 5 + [{0.5: "red"}]:
        writer.write(paint(marks)[..., ::-1].copy())
    writer.release()
    content = bytearray(path.read_bytes())
    starts = [found.start() for found in re.finditer(b"\xff\xd8\xff", content)]
    for first, end in ((starts[1], starts[3]), (starts[4], starts[5])):
        content[first:end] = bytes(end - first)
    path.write_bytes(content)
    inspect(path)
    statuses = {row["frame"]: row["status"][0] for row in table()}
    assert statuses == {"0": "n", "1": "u", "3": "n", "4": "u", "5": "d"}


def test_a_phones_odd_frame_rate_can_be_written(clip, tmp_path):
    with closing(Video(str(clip), clip.name)) as video:
        video.rate = 119.917
        write_annotated(video, [Report({}, [])], 1, tmp_path / "annotated.mp4")
    with closing(Video(str(tmp_path / "annotated.mp4"), "")) as video:
        assert video.rate == pytest.approx(119.917, abs=0.01)


def test_a_video_on_s3_does_not_pass_through_memory_whole(s3_bucket):
    content, bucket = os.urandom(2**23), open_folder(s3_bucket)
    bucket.write("clip.mp4", content)
    tracemalloc.start()
    with on_disk(bucket / "clip.mp4") as path:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert Path(path).read_bytes() == content
    assert peak < len(content) / 2


def test_a_slow_reader_gets_the_newest_frame(clip):
    with closing(Video(str(clip), clip.name)) as video, Feed(video, 0, True, tuple) as feed:
        frames = []
        for picture in feed:
            frames.append(picture.origin.frame)
            feed._reader.join()
    assert frames[-1] == FRAMES - 1
    assert len(frames) <= 2


def test_a_stream_that_is_lost_is_an_error_and_keeps_its_findings(inspect, clip, table):
    handler = partial(SimpleHTTPRequestHandler, directory=clip.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            with pytest.raises(insulab.InsulabError, match="gives no more frames"):
                inspect(f"http://127.0.0.1:{server.server_port}/{clip.name}")
        finally:
            server.shutdown()
    assert table()[-1]["status"] == "defective"


def test_a_cameras_name_holds_no_password():
    address = "rtsp://pilot:se@cret@127.0.0.1:8554/main?key=secret"
    assert camera_at(address) == (address, "rtsp://127.0.0.1:8554/main")
    assert camera_at("/dev/video2") == (2, "camera 2")
    assert camera_at("flight/2") is None


def test_a_peer_receives_a_finding_with_the_position_that_it_sent(inspect, clip, table):
    peer = mavutil.mavlink_connection("udpin:127.0.0.1:0", source_system=7, source_component=1)
    texts, done = [], threading.Event()

    def fly():
        asked = False
        while not done.is_set():
            peer.mav.heartbeat_send(2, 3, 0, 0, 4)
            if asked:
                peer.mav.global_position_int_send(0, -335100001, 1512000002, 123400, 0, 0, 0, 0, 0)
            while message := peer.recv_match(blocking=True, timeout=0.05):
                asked |= message.get_type() == "COMMAND_LONG" and message.param1 == 33
                if message.get_type() == "STATUSTEXT":
                    texts.append((message.get_srcSystem(), message.text))

    vehicle = threading.Thread(target=fly)
    vehicle.start()
    try:
        summary = inspect(clip, live=True, mavlink=f"udpout:127.0.0.1:{peer.port.getsockname()[1]}")
        deadline = time.monotonic() + 30
        while not texts and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        done.set()
        vehicle.join()
        peer.close()
    assert texts[0] == (7, "broken 100% -33.5100001,151.2000002 123m")
    assert (table()[-1]["latitude"], table()[-1]["status"]) == ("-33.5100001", "defective")
    assert summary["inspected"] + summary["dropped"] == FRAMES


def test_a_tcp_link_is_heard_in_mavlink_2_and_ends_quietly(capfd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        vehicle = Vehicle(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        peer, _ = server.accept()
    with peer:
        mav = version_2.MAVLink(peer.makefile("wb", buffering=0), 7, 1)
        mav.heartbeat_send(2, 3, 0, 0, 4, force_mavlink1=True)
        mav.global_position_int_send(0, 10**7, 2 * 10**7, 3000, 0, 0, 0, 0, 0)
        peer.shutdown(socket.SHUT_WR)
        with vehicle:
            assert vehicle.position() == (1, 2, 3)
            vehicle._talker.join(5)
            assert not vehicle._talker.is_alive()
    assert not capfd.readouterr().out


def test_a_camera_that_is_started_again_adds_to_its_output(inspect, clip, table):
    counts = [inspect(clip, live=True)["inspected"] for _ in range(2)]
    assert len({row["frame"] for row in table()}) == sum(counts)


def test_only_a_link_is_opened_as_one(inspect, clip, out):
    with pytest.raises(insulab.InputError, match="is no MAVLink address"):
        inspect(clip, live=True, mavlink=str(clip))
    assert not out.exists()
