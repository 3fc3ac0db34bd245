"""The network that a study's `model` section describes."""

from timm.models.resnet import ResNet

from insulab.errors import InputError
from insulab.models.classifier.baselines import Baseline
from insulab.models.classifier.mgfnet import MGFNet
from insulab.models.classifier.network import Network
from insulab.models.classifier.settings import ClassifierSettings
from insulab.models.pretrained import create_backbone, freeze


def build_network(settings: ClassifierSettings, defects: int) -> Network:
    backbone = create_backbone(settings.backbone, settings.weights, settings.block_attention)
    if isinstance(backbone.module, ResNet):
        freeze(backbone.module, settings.freeze)
    elif settings.kind == "mgfnet" or settings.freeze:
        raise InputError(
            f"{settings.backbone} is not a timm ResNet, such as resnet50.a1_in1k, which MGFNet "
            "and model.freeze need. Use it with model.kind=plain model.freeze=0."
        )
    if settings.kind == "mgfnet":
        return MGFNet(backbone, defects, settings.attention)
    return Baseline(backbone, defects, settings.size, csra=settings.kind == "csra")
