"""Backbones by name. Weights that cannot be loaded are an error, never a random start."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import timm
import torchvision
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import is_model_in_modules
from timm.models.resnet import ResNet
from torch import Tensor, nn

from insulab.errors import InputError
from insulab.models.folding import fold, fold_batch_norms
from insulab.store.files import read_file

_TORCHVISION = "torchvision/"
_FILE = "model.safetensors"
_REMEDY = (
    "To use a local file, set model.weights=PATH to the backbone's safetensors weights; "
    "to start without any, set model.weights=random."
)


@dataclass(frozen=True)
class Backbone:
    """A classifier without its last layer, and how its input is normalised."""

    module: nn.Module
    mean: Sequence[float] = IMAGENET_DEFAULT_MEAN
    std: Sequence[float] = IMAGENET_DEFAULT_STD


def create_backbone(name: str, weights: str, block_attention: str | None = None) -> Backbone:
    """The arguments are as in the study's `model` section."""
    backbone = _untrained(name, block_attention)
    if weights == "random":
        return backbone
    source = name if weights == "pretrained" else weights
    try:
        missing, _ = backbone.module.load_state_dict(_tensors(name, weights), strict=False)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot get the weights of {source}: {error}. {_REMEDY}") from error
    except RuntimeError as error:
        raise InputError(f"The weights in {source} have other shapes than {name}'s.") from error
    if lacking := [key for key in missing if not (block_attention and ".se." in key)]:
        raise InputError(f"The weights in {source} are not {name}'s: they lack {lacking[0]}.")
    return backbone


def freeze(resnet: ResNet, stages: int) -> None:
    """Fix the weights and batch statistics of the first stages; the stem counts with the first."""
    if not stages:
        return
    if fold(resnet.conv1, resnet.bn1):
        resnet.bn1 = nn.Identity()
    for name in ("conv1", "bn1", *(f"layer{i + 1}" for i in range(stages))):
        fold_batch_norms(resnet.get_submodule(name))
        resnet.get_submodule(name).requires_grad_(False)


def _untrained(name: str, block_attention: str | None) -> Backbone:
    theirs = [_TORCHVISION + known for known in torchvision.models.list_models(torchvision.models)]
    if name not in theirs and not timm.is_model(name):
        nearest = difflib.get_close_matches(name, [*timm.list_models(), *theirs], 1, 0)[0]
        raise InputError(f"model.backbone: there is no '{name}'. Did you mean '{nearest}'?")
    if block_attention and (name in theirs or not is_model_in_modules(name, ["resnet"])):
        raise InputError(f"model.block_attention needs a timm ResNet, and {name} is not one.")
    if name in theirs:
        return Backbone(_headless(torchvision.models.get_model(name.removeprefix(_TORCHVISION))))
    blocks = {"block_args": {"attn_layer": block_attention}} if block_attention else {}
    try:
        module = timm.create_model(name, num_classes=0, **blocks)  # type: ignore[arg-type]
    except RuntimeError as error:  # an unknown tag after the dot
        raise InputError(f"model.backbone: {error}") from error
    config = timm.data.config.resolve_data_config(model=module)
    return Backbone(module, config["mean"], config["std"])


def _headless(model: nn.Module) -> nn.Module:
    """torchvision's classifiers each name their last layer differently."""
    layers = [name for name, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    model.set_submodule(layers[-1], nn.Identity())
    if hasattr(model, "aux_logits"):  # else the Inceptions return more outputs in training
        model.__dict__["aux_logits"] = False
    return model


def _tensors(name: str, weights: str) -> dict[str, Tensor]:
    if weights != "pretrained":
        return load(read_file(weights))
    if not name.startswith(_TORCHVISION):
        return load(read_file(_download(name)))
    published = torchvision.models.get_model_weights(name.removeprefix(_TORCHVISION)).DEFAULT
    return dict(published.get_state_dict(progress=False, check_hash=True, weights_only=True))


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
