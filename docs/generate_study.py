"""Write study.md's table of keys from the schema: python docs/generate_study.py"""

import json
from pathlib import Path

from insulab.schema import KEYS, Study

PAGE = Path(__file__).with_name("study.md")
HEADING = "## Keys\n"


def page():
    defaults = Study(name="study", data={"path": "photos"}).flat() | {
        "name": None,
        "data.path": None,
    }
    rows = ["| key | default | meaning |", "|---|---|---|"]
    for key, field in KEYS.items():
        value = defaults[key]
        shown = "" if value is None or isinstance(value, dict) else f"`{json.dumps(value)}`"
        rows.append(f"| `{key}` | {shown.replace(chr(34), '')} | {field.description} |")
    introduction = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    return introduction + HEADING + "\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
