"""Run the benchmarks, and write what they print into docs/performance.md.

python benchmarks/page.py [NAME ...] [--data PHOTOS] [--detector BUNDLE] ...

A script's section lies between `<!-- NAME -->` and `<!-- end -->`, and takes its method from the
script's docstring. Names choose sections to renew; all of them take about an hour on two cores.
"""

import argparse
import ast
import re
import subprocess
import sys
from pathlib import Path

import psutil
import racing
import torch

from insulab.models.hardware import Hardware

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "performance.md"
SECTION = re.compile(r"<!-- (\S+) -->\n.*?<!-- end -->", re.DOTALL)
WORDS = {
    "mgfnet_train": ["--data", "PHOTOS"],
    "mgfnet_infer": ["CLASSIFIER", "PHOTOS"],
    "detector_train": ["--data", "PHOTOS"],
    "detector_infer": ["DETECTOR", "PHOTOS"],
    "inspect_flight": ["DETECTOR", "CLASSIFIER", "PHOTOS"],
    "sweep": ["--data", "PHOTOS"],
}


def meaning(word, options):
    if word == "PHOTOS":
        return racing.photos(options.data)
    if preset := {"DETECTOR": "arg-laptop", "CLASSIFIER": "mgfnet-laptop"}.get(word):
        return racing.bundle(getattr(options, word.lower()), preset, racing.photos(options.data))
    return word


def section(name, options):
    script, words = FOLDER / f"{name}.py", WORDS.get(name, [])
    if name == "scale/commands" and options.storage:
        words = [options.storage]
    if name == "sweep" and options.sweeps:
        words = [*words, "--rounds", options.sweeps]
    command = [sys.executable, script, *(meaning(word, options) for word in words)]
    output = subprocess.check_output(command, text=True).strip()
    paragraphs = ast.get_docstring(ast.parse(script.read_text())).split("\n\n")
    method = [text for text in paragraphs if not text.lstrip().startswith("python ")]
    terms = [f"{psutil.cpu_count()} cores", str(Hardware.detect().dtype).removeprefix("torch.")]
    terms += [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    terms += [f"`{racing.photos(options.data).name}` photos"] if "PHOTOS" in words else []
    shown = f"`{' '.join(['python', f'benchmarks/{name}.py', *words])}`: {', '.join(terms)}."
    figures = output if output.startswith("|") else f"```text\n{output}\n```"
    return "\n\n".join([f"<!-- {name} -->", *method, shown, figures, "<!-- end -->"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", help="default: synthetic photos")
    for option in ("--detector", "--classifier"):
        parser.add_argument(option, help="default: a laptop preset, briefly trained")
    parser.add_argument("--storage", help="where every command is timed, such as s3://bucket")
    parser.add_argument("--sweeps", help="rounds of the sweep's race, which is the longest")
    options, known = parser.parse_args(), SECTION.findall(PAGE.read_text())
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {min(unknown)}; the sections are {', '.join(known)}")
    for name in options.names or known:
        print(name, file=sys.stderr)
        new, page = section(name, options), PAGE.read_text()
        [old] = (found[0] for found in SECTION.finditer(page) if found[1] == name)
        PAGE.write_text(page.replace(old, new))


if __name__ == "__main__":
    main()
