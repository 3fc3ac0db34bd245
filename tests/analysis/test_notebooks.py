import shutil
from pathlib import Path

import nbformat
import pytest
import yaml
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_is_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)


@each_notebook
def test_runs_on_a_real_run(path, finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "copy")
    # With the run's own settings, the quick start resumes it and has nothing left to train.
    settings = yaml.safe_load((run / "study.yaml").read_text())
    del settings["fingerprints"]
    notebook = nbformat.read(path, 4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source = f"RUN = {str(run)!r}; RUNS = [RUN, {str(finished_run)!r}]; OVERRIDES = {settings}"

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "data:image/svg+xml" in shown
    assert "synthetic" in shown
