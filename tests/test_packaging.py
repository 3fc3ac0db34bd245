"""The wheel and its dependencies. `watched_run` runs the demo from it, in another folder."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from install_fixtures import PACKAGES, ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import insulab

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def files_in(folder):
    return {
        p.relative_to(folder) for p in folder.rglob("*.*") if p.suffix in (".py", ".yaml", ".html")
    }


def test_the_wheel_holds_everything_under_one_name(installed):
    """A top-level `datasets` would hide Hugging Face's."""
    [site] = installed.parent.glob("lib/python*/site-packages")
    expected = files_in(ROOT / "insulab")
    expected |= {name / file for name in PACKAGES[1:] for file in files_in(ROOT / name)}
    assert files_in(site / "insulab") == expected
    ours = {path.name for path in site.iterdir() if not path.is_symlink()}
    assert ours - {"__pycache__"} == {"insulab", f"insulab-{PROJECT['version']}.dist-info"}


def test_a_checkout_that_hides_the_installed_package_is_whole(installed):
    script = "import insulab.search.settings as module; print(module.__file__)"
    found = subprocess.check_output([installed / "python", "-c", script], cwd=ROOT, text=True)
    assert found == f"{ROOT / 'search' / 'settings.py'}\n"


def imported_libraries():
    modules = set()
    for path in (path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    owners = packages_distributions()
    others = modules - sys.stdlib_module_names - {"insulab"}
    return {canonicalize_name(owner) for module in others for owner in owners[module]}


def test_the_dependencies_are_the_libraries_that_are_imported():
    declared = [*PROJECT["dependencies"], *EXTRAS["mavlink"], *EXTRAS["onnx"]]
    names = {canonicalize_name(Requirement(text).name) for text in declared}
    used_for_us = {"onnxscript", "pyserial"}  # by torch's exporter, and by pymavlink
    assert names == imported_libraries() | used_for_us


@pytest.mark.parametrize("module", ["onnx", "onnxscript", "onnxruntime"])
def test_exporting_names_its_missing_extra(module, format_1, monkeypatch):
    from insulab.models.export import export

    model = insulab.load_model("runs/classifier")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(insulab.InputError, match=rf"needs {module}, .*insulab\[onnx\]"):
        export(model, "exported")


def test_an_exported_bundle_names_its_missing_extra(format_1, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(insulab.InputError, match=r"insulab\[onnx\]"):
        insulab.load_model("runs/classifier/model-onnx")


def test_mavlink_names_its_missing_extra(monkeypatch):
    from insulab.models.inspection.mavlink import Vehicle

    monkeypatch.setitem(sys.modules, "pymavlink", None)
    with pytest.raises(insulab.InputError, match=r"insulab\[mavlink\]"):
        Vehicle("udpin:127.0.0.1:14550")
