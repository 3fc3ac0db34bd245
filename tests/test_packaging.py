import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("insulab", "cluster", "datasets", "models", "search")


def files_in(folder):
    return {
        p.relative_to(folder) for p in folder.rglob("*.*") if p.suffix in (".py", ".yaml", ".html")
    }


def test_the_wheel_holds_everything_under_one_name_and_runs_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--quiet", "--target", site, source], check=True)

    expected = files_in(ROOT / "insulab")
    expected |= {name / file for name in PACKAGES[1:] for file in files_in(ROOT / name)}
    assert files_in(site / "insulab") == expected
    assert not any((site / name).exists() for name in PACKAGES[1:])

    # Without `site`, Python does not see the checkout's editable install.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "insulab", "data", "synth", "photos", "--photos", "3"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    assert len(list((tmp_path / "photos").rglob("*.jpg"))) == 3
