"""Write study.md's table of keys from the schema: python docs/generate_study.py"""

import json
from pathlib import Path

from insulab.schema import Study, keys_of

PAGE = Path(__file__).with_name("study.md")
HEADING = "## Keys\n"


def table(family, kind, of_model):
    study = Study(name="study", data={"path": "photos"}, model={"kind": kind})
    defaults = study.flat() | {"name": None, "data.path": None}
    rows = ["| key | default | meaning |", "|---|---|---|"]
    for key, field in keys_of(family).items():
        if key.startswith("model.") == of_model:
            value = defaults[key]
            shown = "" if value is None or isinstance(value, dict) else f"`{json.dumps(value)}`"
            rows.append(f"| `{key}` | {shown.replace(chr(34), '')} | {field.description} |")
    return "\n".join(rows) + "\n"


def page():
    introduction = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    parts = [
        table("classifier", "mgfnet", of_model=False),
        "## A classifier's keys\n",
        table("classifier", "mgfnet", of_model=True),
        "## A detector's keys\n",
        table("detector", "arg", of_model=True),
    ]
    return "\n".join([introduction + HEADING, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
