"""The base of every section of a study file."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its entry in the manual.

    Sections live beside the code that they steer, in modules that import neither torch nor Ray,
    so that a bad study is refused at once.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
