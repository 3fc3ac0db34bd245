"""Reading a study: a YAML file or a preset, then `key=value` overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from os import PathLike, fspath
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError

from insulab.errors import InputError
from insulab.models.classifier.settings import NAMED_WEIGHTS
from insulab.models.settings import family_of
from insulab.schema import KEYS, READY, SECTIONS, Study, keys_of, suggest
from insulab.search.settings import DEFAULT_SPACES, SPACES
from insulab.store.files import open_folder, read_file

Overrides = Sequence[str] | Mapping[str, Any]

MAX_BYTES = 100_000
_PATHS = ("storage", "data.path", "model.weights", "sweep.start_from", "evolve.start_from")
_PRESETS = files("insulab") / "presets"


def presets() -> list[str]:
    return sorted(f.name.removesuffix(".yaml") for f in _PRESETS.iterdir() if ".yaml" in f.name)


def load_study(study: str | PathLike[str], overrides: Overrides = ()) -> Study:
    """Paths in a file are relative to that file, and all others to the working directory."""
    source = fspath(study)
    values: dict[str, Any] = {"name": Path(source).stem}
    if source in presets():
        values |= parse((_PRESETS / f"{source}.yaml").read_bytes(), source)
    else:
        values |= _resolved(parse(_read(source), source), source)
    if isinstance(overrides, Mapping):
        values |= _flattened(overrides, "The overrides")
    else:
        for override in overrides:
            _apply(override, values)
    return validate(_resolved({"storage": KEYS["storage"].default, **values}, None), source)


def parse(text: bytes, source: str) -> dict[str, Any]:
    """A study file's values by their dotted keys. A run's own `study.yaml` is one too."""
    document = _yaml(text, source)
    if not isinstance(document, dict):
        raise InputError(f"{source} is not a study. It should have lines such as `seed: 1`.")
    document.pop("fingerprints", None)
    return _flattened(document, source)


def validate(values: Mapping[str, Any], source: str) -> Study:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    if (family := family_of(nested.get("model", {}))) not in (None, "own"):
        valid = list(keys_of(str(family)))
        for key in (key for key in values if key not in valid):
            owner = f"a {family} has" if key in KEYS else "there is"
            raise InputError(f"{source}: {owner} no key {key}. {suggest(key, valid)}")
    try:
        return Study.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        # pydantic's path names the family after `model`, and the member of a union after that.
        place = first["loc"][:3:2] if first["loc"][:1] == ("model",) else first["loc"]
        key, cause = ".".join(map(str, place)), first["msg"].removeprefix("Value error, ")
        if key and not isinstance(first["input"], dict):
            key += f" is {first['input']!r}"
        if first["input"] is None:
            key, cause = key.removesuffix(" is None"), "it needs a value"
        elif first["type"] == "string_type":
            cause = "it should be text, so put it in quotes"
        parts = (source, key, cause[0].lower() + cause[1:])
        raise InputError(": ".join(filter(None, parts))) from None


def _read(source: str) -> bytes:
    try:
        return read_file(source)
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(
            f"{source} is neither a study file nor a preset ({', '.join(presets())})."
        ) from None


def _flattened(document: Mapping[Any, Any], source: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in _entries(document, source):
        # Which `model` keys there are depends on its kind, which may be set elsewhere.
        if key not in KEYS and not re.fullmatch(r"model\.\w+", key):
            raise InputError(f"{source}: there is no key {key}. {suggest(key, list(KEYS))}")
        if key in values:
            raise InputError(f"{source}: {key} is set twice. Keep one.")
        if isinstance(value, bool) and not _takes_yes_or_no(key):  # else `yes` would be 1
            raise InputError(
                f"{source}: {key} is not a yes or no. If it is text, put it in quotes."
            )
        values[key] = fspath(value) if isinstance(value, PathLike) else value
    return values


def _takes_yes_or_no(key: str) -> bool:
    return key not in KEYS or bool in (KEYS[key].annotation, *get_args(KEYS[key].annotation))


def _entries(document: Mapping[Any, Any], source: str) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if key not in SECTIONS:
            yield str(key), value
        elif key == "model" and isinstance(value, str) and ":" in value:
            yield "model.kind", value
        elif isinstance(value, Mapping):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        elif value is not None:
            example = next(name for name in KEYS if name.startswith(f"{key}."))
            raise InputError(f"{source}: {key} is a section, with keys such as {example}.")


def _apply(override: str, values: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(
            f"'{override}' is not an override. Write key=value, as in sweep.trials=20."
        )
    # `name=007` and `data.path=photos #2` mean just what they say, which in YAML they would not.
    kind = KEYS[key].annotation if key in KEYS else None
    is_text = kind is str or (get_args(kind) == (str, type(None)) and text != "null")
    value = text if is_text else _yaml(text.encode(), override)
    for table in (k for k in KEYS if get_origin(KEYS[k].annotation) is dict):
        if key.startswith(f"{table}."):  # one entry, as in sweep.space.model.k={low: 1, high: 3}
            key, value = table, {**_table(table, values), key.removeprefix(f"{table}."): value}
    values |= _flattened({key: value}, override)


def _table(key: str, values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A table's entries so far: its own, those of the ready one that it names, or its default."""
    default = KEYS[key].get_default(call_default_factory=True)
    if key == "sweep.space":
        default = DEFAULT_SPACES.get(str(family_of({"kind": values.get("model.kind", "mgfnet")})))
    if isinstance(entries := values.get(key, default), dict):
        return entries
    ready: Mapping[str, Any] = SPACES if key == "sweep.space" else READY
    if key in values and isinstance(entries, str) and entries not in ready:
        raise InputError(f"{key} is {entries}, but the ready ones are {', '.join(ready)}.")
    return dict(ready.get(str(entries), {}))


def _resolved(values: dict[str, Any], file: str | None) -> dict[str, Any]:
    """With absolute paths, which mean the same to every worker."""
    resolved = {key: _absolute(key, value, file) for key, value in values.items()}
    for table in ("compare.variants", "sweep.space"):  # either may name files of weights
        if isinstance(entries := values.get(table), dict):
            resolved[table] = {name: _inner(name, entry, file) for name, entry in entries.items()}
    return resolved


def _inner(name: str, entry: Any, file: str | None) -> Any:
    if not isinstance(entry, dict):
        return entry
    if isinstance(entry.get("choices"), list):
        return entry | {"choices": [_absolute(name, choice, file) for choice in entry["choices"]]}
    return {key: _absolute(key, value, file) for key, value in entry.items()}


def _absolute(key: str, path: Any, file: str | None) -> Any:
    if key not in _PATHS or not isinstance(path, str):
        return path
    if key == "model.weights" and path in NAMED_WEIGHTS:
        return path
    if not path:
        raise InputError(f"{key} is empty. Give it a path.")
    if key == "evolve.start_from" and (chosen := re.fullmatch(r"(.+)(#[0-9a-f]+)", path)):
        return _absolute(key, chosen[1], file) + chosen[2]  # a run, and a chromosome's key
    if file and "://" not in path and not Path(path).expanduser().is_absolute():
        path = f"{file.rpartition('/')[0]}/{path}" if "://" in file else Path(file).parent / path
    return str(open_folder(path))


class _Loader(yaml.SafeLoader):
    """Refuses a key that is written twice, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} is set twice", key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _yaml(text: bytes, source: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} has over {MAX_BYTES:,} bytes, so it is not a study.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source} is not YAML saved as UTF-8: {cause}.") from None
