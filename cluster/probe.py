"""A short job that reports what a cluster has and sees. It starts with any Python and no library.

`python -m insulab.cluster.probe` reads probe.json, and prints one line that starts with MARK.
"""

import importlib.metadata
import json
import platform
import sys
from contextlib import suppress
from pathlib import Path

MARK = "insulab-probe: "
QUESTION_FILE = "probe.json"


def versions(libraries: "list[str]") -> "dict[str, str]":
    """The versions of Python and of those of `libraries` that are installed."""
    found = {"python": platform.python_version()}
    for library in libraries:
        # OpenCV comes under two names, and either gives `cv2`.
        for name in (library.replace("-headless", ""), library):
            with suppress(importlib.metadata.PackageNotFoundError):
                found[library] = importlib.metadata.version(name)
    return found


def unseen(run: str, witness: str, inputs: "dict[str, str]") -> "str | None":
    """Why this machine cannot use the run's folder or its inputs, if it cannot."""
    from insulab.errors import InsulabError
    from insulab.store.files import open_folder

    remedy = "Put it on S3 (s3://bucket/prefix) or on a disk that every node mounts."
    try:
        # A folder of the same name is not enough: results would stay on the head's own disk.
        if not open_folder(run).exists(witness):
            return f"The cluster cannot see the storage at {run}. {remedy}"
        open_folder(run).check_writable()
        for key, location in inputs.items():
            if open_folder(location).is_empty():
                return f"The cluster cannot see {key}: it finds nothing at {location}. {remedy}"
    except InsulabError as error:
        return f"On the cluster, whose nodes use their own AWS settings and not yours: {error}"
    return None


def main() -> None:
    question = json.loads(Path(QUESTION_FILE).read_bytes())
    found = versions(question["libraries"])
    complete = found.keys() >= set(question["libraries"])
    problem = unseen(question["run"], question["witness"], question["inputs"]) if complete else None
    print(MARK + json.dumps({"executable": sys.executable, "versions": found, "problem": problem}))


if __name__ == "__main__":
    main()
