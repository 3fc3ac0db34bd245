"""HTML for the report and for notebook cells. Everything put into a template is escaped."""

import base64
from typing import Any

import jinja2

from insulab.analysis import summary
from insulab.analysis.scores import spoken


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("insulab.analysis"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["summary"] = summary
_TEMPLATES.filters.update(
    data_url=_data_url, number=summary.number, spoken=spoken, duration=summary.duration
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
