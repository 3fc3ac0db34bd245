"""The manual's examples run, on real bundles; those that take minutes are at least understood."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import torch
import typer
from PIL import Image
from typer.testing import CliRunner

from insulab.cli import app
from insulab.schema import KEYS
from insulab.study import load_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [text for language, text in found if language in languages]


def shell_lines(page):
    lines = "".join(blocks(page, "sh", "bash")).replace("\\\n", "").splitlines()
    return [shlex.join(shlex.split(line, comments=True)) for line in lines]


def spans(page):
    """The code within sentences and tables."""
    prose = BLOCK.sub("", page.read_text("utf-8"))
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]


def commands(source):
    return sorted({line for page in PAGES for line in source(page) if line.startswith("insulab ")})


def is_quick(line):
    """The others need a camera, or are run by the tests of Ray and of export."""
    return re.match("insulab (data|evaluate|inspect|report|status) ", line) and "/dev/" not in line


@pytest.fixture
def readers_folder(format_1):
    """What the manual's examples take for granted."""
    for name in ("demo", "mgfnet", "mgfnet-laptop"):
        Path("runs", name).symlink_to("classifier")
    for name in ("arg", "arg-laptop"):
        Path("runs", name).symlink_to("detector")
    for name in ("PHOTOS", "DATA", "new-photos"):
        Path(name).symlink_to("photos")
    photo = min(Path("photos/images").iterdir())
    Path("flight").mkdir()
    for name in ("flight/1.jpg", "crop.jpg"):
        shutil.copy(photo, name)
    Image.open(photo).resize((640, 480)).save("tower.jpg")


@pytest.mark.parametrize("line", [*filter(is_quick, commands(shell_lines))])
def test_the_quick_commands_run(line, readers_folder):
    fewer = ["--photos", "2"] if " synth " in line else []
    done = CliRunner().invoke(app, [*shlex.split(line)[1:], *fewer], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, readers_folder):
    torch.manual_seed(0)
    exec("".join(blocks(page, "python")), names := {})
    if page.name == "ga-gd.md":
        assert names["result"].loss < names["result"].default_loss


def understand(line, whole):
    """Parse a command as the command line does, and load its study."""
    command, words = (
        typer.main.get_command(app),
        shlex.split(re.sub(r"\[(--\S+)\]", r"\1", line))[1:],
    )
    while words and hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    if whole:
        given = command.make_context("insulab", words).params
    else:  # a sentence may leave arguments out
        options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert {word for word in words if word.startswith("--")} <= options
        given = command.make_context("insulab", words, resilient_parsing=True).params
    if given.get("study") not in (None, "..."):
        study = {"STUDY": "demo", "study.yaml": "demo"}.get(given["study"], given["study"])
        load_study(study, ["data.path=photos", *(given["overrides"] or ())])


def test_every_command_is_understood(subtests, monkeypatch):
    monkeypatch.chdir(ROOT)
    for source in (shell_lines, spans):
        assert commands(source)
        for line in commands(source):
            with subtests.test(line):
                understand(line, whole=source is shell_lines)


@pytest.mark.parametrize(
    "text", [text for p in PAGES for text in blocks(p, "yaml")], ids=lambda text: text.split(":")[0]
)
def test_the_studies_shown_are_valid(text, tmp_path):
    (tmp_path / "shown.yaml").write_text(text, "utf-8")
    assert load_study(tmp_path / "shown.yaml", ["data.path=photos"]).stated()


@each_page
def test_the_keys_scripts_targets_and_extras_that_are_named_exist(page):
    code = "\n".join([*shell_lines(page), *spans(page)])
    sections = "|".join({key.split(".")[0] for key in KEYS if "." in key})
    keys = re.findall(
        rf"(?:^| )((?:{sections})\.(?!json|yaml|onnx|safe|py\b)\w+)\b(?!\()", code, re.M
    )
    assert set(keys) <= KEYS.keys()
    files = re.findall(r"\b(?:benchmarks|docs|tests|models|cluster)/[\w/.]+", code)
    assert [name for name in files if not (ROOT / name).exists()] == []
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"^make (\w+)", code, re.M)) <= set(targets)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.findall(r"\w+", " ".join(re.findall(r"pip install .*\[(.*)\]", code)))
    assert set(extras) <= project["optional-dependencies"].keys()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_table_of_keys_is_up_to_date():
    page = runpy.run_path(ROOT / "docs" / "generate_study.py")["page"]()
    assert page == (ROOT / "docs" / "study.md").read_text("utf-8"), "run docs/generate_study.py"
    assert "| None |" not in page
