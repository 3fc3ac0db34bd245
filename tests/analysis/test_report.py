import base64
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from insulab.analysis.report import write_report
from insulab.analysis.run import open_run
from insulab.store.files import open_folder

MARKUP = "<img src=x onerror=alert(1)>"
ODD_CLASSES = ("normal", MARKUP, r"$\broken{ & 5$", "_破损\x07")
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def report(folder):
    return Path(write_report(open_run(folder))).read_text(encoding="utf-8")


def plot_texts(page):
    pictures = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", page)
    return {text for svg in pictures for text in ElementTree.XML(base64.b64decode(svg)).itertext()}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"stages": []}, "stopped before there was a test score"),
        ({"stages": ["sweep"], "trials": 1}, "no better than the default settings"),
        ({"stages": ["evolve"], "generations": 1, "population": 1}, "No model is trained yet"),
        ({"stages": ["sweep", "verdict"]}, "<b>Verdict: better."),
        ({"stages": ["train"]}, "Missed defects"),
        ({"stages": ["sweep"], "error": "Out of memory"}, "24 of 24 failed. Commonest error: Out"),
        ({"stages": ["evolve"], "error": MARKUP}, "Commonest error: &lt;img"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_partial_run_gives_a_report(invented, options, says):
    page = report(invented(**options))
    assert says in page
    assert not re.search(r"\b(nan|None)\b", re.sub(r'"data:[^"]+"', "", page))


def test_a_run_stopped_half_way_shows_its_best_so_far(invented):
    folder = invented(stages=["sweep"], trials=3)
    folder.write_json("stages/sweep.json", folder.read_json("stages/sweep.json") | {"winner": None})
    page = report(folder)
    assert "3 trials (1 pruned) so far" in page
    assert "winner" not in plot_texts(page)


@pytest.mark.filterwarnings("error")
def test_names_stay_text(invented):
    folder = invented(stages=["train"], classes=ODD_CLASSES)
    page = report(folder)
    assert MARKUP not in page
    assert "&lt;img src=x onerror=alert(1)&gt;/1.jpg" in page
    assert {MARKUP, ODD_CLASSES[2], "_破损 "} <= plot_texts(page)


def test_a_run_on_s3_reads_the_same_and_gets_its_report_there(invented, s3_bucket):
    local, remote = invented(stages=["train"]), open_folder(f"{s3_bucket}/runs/one")
    for entry in local.list():
        remote.write(entry.name, local.read(entry.name))
    run = open_run(str(remote))
    assert run.summary() == open_run(local).summary()
    assert write_report(run) == f"{s3_bucket}/runs/one/report.html"
    assert b"Missed defects" in remote.read("report.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_opens_in_a_browser_with_no_error_and_no_request(invented):
    url = Path(write_report(open_run(invented(classes=ODD_CLASSES)))).as_uri()
    complaints, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        for event in ("console", "pageerror"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert complaints == []
    assert requests == [url]
    assert len(widths) == 15  # every plot of a run, and one mistake
    assert all(widths)
