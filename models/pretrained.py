"""Backbones from timm. Weights that cannot be loaded are an error, never a random start."""

import difflib
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load
from torch import nn

from insulab.errors import InputError
from insulab.store.files import read_file

_FILE = "model.safetensors"
_REMEDY = (
    "To use a local file, set model.weights=PATH to the backbone's safetensors weights; "
    "to start without any, set model.weights=random."
)


def create_backbone(name: str, weights: str) -> nn.Module:
    """The named model without its classifier; `weights` is as in the study."""
    if not timm.is_model(name):
        nearest = difflib.get_close_matches(name, timm.list_models(), 1, 0)[0]
        raise InputError(f"model.backbone: timm has no '{name}'. Did you mean '{nearest}'?")
    try:
        backbone = timm.create_model(name, num_classes=0)
    except RuntimeError as error:  # an unknown tag after the dot
        raise InputError(f"model.backbone: {error}") from error
    if weights == "random":
        return backbone

    source = _download(name) if weights == "pretrained" else weights
    try:
        missing, _ = backbone.load_state_dict(load(read_file(source)), strict=False)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the weights in {source}: {error}. {_REMEDY}") from error
    except RuntimeError as error:
        raise InputError(f"The weights in {source} have other shapes than {name}'s.") from error
    if missing:
        raise InputError(f"The weights in {source} are not {name}'s: they lack {missing[0]}.")
    return backbone


def _download(name: str) -> Path:
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise InputError(f"timm has no pretrained weights for {name}. {_REMEDY}")
    # Left to itself the hub client asks for updates each time, even when it has the file.
    if isinstance(path := try_to_load_from_cache(config.hf_hub_id, _FILE), str):
        return Path(path)
    try:
        return Path(hf_hub_download(config.hf_hub_id, _FILE))
    except Exception as error:  # the client raises its own errors and its HTTP library's
        raise InputError(
            f"Cannot download {_FILE} from huggingface.co/{config.hf_hub_id} "
            f"({type(error).__name__}). {_REMEDY}"
        ) from error
