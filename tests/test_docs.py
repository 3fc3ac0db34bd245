import re
import runpy
from pathlib import Path

import pytest
import torch

from insulab.study import load_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STUDIES = [
    text
    for page in PAGES
    for text in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.S)
]


def test_the_table_of_keys_is_up_to_date():
    page = runpy.run_path(ROOT / "docs" / "generate_study.py")["page"]()
    assert page == (ROOT / "docs" / "study.md").read_text("utf-8"), "run docs/generate_study.py"
    assert "| None |" not in page


@pytest.mark.parametrize("text", STUDIES, ids=lambda text: text.split(":")[0])
def test_the_studies_shown_are_valid(text, tmp_path):
    (tmp_path / "shown.yaml").write_text(text, "utf-8")
    assert load_study(tmp_path / "shown.yaml", ["data.path=photos"]).stated()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_of_ga_gd_beats_its_default_start():
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "ga-gd.md").read_text(), re.S)
    torch.manual_seed(0)
    exec(code, names := {})
    assert names["result"].loss < names["result"].default_loss
