"""What a job brings to the cluster: insulab's code, in the shape that a wheel installs."""

import importlib.metadata
import importlib.resources
import shutil
from pathlib import Path

# A checkout keeps the last four beside `insulab`, where Ray's own upload would not find them.
_PACKAGES = ("insulab", "insulab.cluster", "insulab.datasets", "insulab.models", "insulab.search")
_DATA_SUFFIXES = {".yaml", ".html", ".css"}


def stage_code(folder: Path) -> None:
    """Copy the code into `folder`, from where it then imports as an installed insulab does."""
    for package in _PACKAGES:
        source = Path(str(importlib.resources.files(package)))
        # People keep photos, weights and cloud settings in folders named like the other four.
        suffixes = {".py", *_DATA_SUFFIXES} if package == "insulab" else {".py"}
        for path in source.rglob("*"):
            if path.suffix in suffixes and path.is_file():
                target = folder.joinpath(*package.split("."), path.relative_to(source))
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)

    installed = importlib.metadata.distribution("insulab")
    lines = ["Metadata-Version: 2.1", "Name: insulab", f"Version: {installed.version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in installed.requires or ()]
    about = folder / f"insulab-{installed.version}.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("\n".join(lines) + "\n")
