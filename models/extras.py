"""Libraries that only some users install."""

from importlib.util import find_spec

from insulab.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{purpose} needs {missing[0]}, which the `{extra}` extra brings. "
            f"Install it with: pip install 'insulab[{extra}]'"
        )
