"""Ready variant lists for `insulab compare`: the MGFNet paper's experiments, on any data."""

from typing import Any

Variants = dict[str, dict[str, Any]]

_AS_PUBLISHED = {"model.kind": "mgfnet", "model.locate": 0}
_RESNET = "resnet50.a1_in1k"
_BASELINES: Variants = {
    "ResNet-50": {"model.backbone": _RESNET},
    "SqueezeNet": {"model.backbone": "torchvision/squeezenet1_1"},
    "MobileNet": {"model.backbone": "mobilenetv2_100.ra_in1k"},
    "ShuffleNetV2": {"model.backbone": "torchvision/shufflenet_v2_x0_5"},
    "SENet": {"model.backbone": "seresnet50.a1_in1k"},
    "CBAM": {"model.backbone": _RESNET, "model.block_attention": "cbam"},
    "CSRA": {"model.backbone": _RESNET, "model.kind": "csra"},
    "MobileViTv2": {"model.backbone": "mobilevitv2_200.cvnets_in1k"},
}


def _baselines(clipping: bool) -> Variants:
    shared = {"model.kind": "plain", "model.freeze": 0, "model.clipping": clipping}
    suffix = ", clipped" if clipping else ""
    return {name + suffix: shared | own for name, own in _BASELINES.items()}


_TABLE_6 = {
    **_baselines(clipping=True),
    "MGFNet": _AS_PUBLISHED | {"model.backbone": _RESNET, "model.freeze": 0},
}

READY: dict[str, Variants] = {
    "study": {"study": {}},
    "table2": {
        "(a) backbone": {"model.kind": "plain", "model.clipping": False},
        "(b) + clipping": {"model.kind": "plain"},
        "(c) + granularities, KL": _AS_PUBLISHED | {"model.attention": False},
        "(d) + attention": _AS_PUBLISHED,
        "(e) + locators": {"model.kind": "mgfnet"},
    },
    "table3": {
        "without KL": _AS_PUBLISHED | {"model.attention": False, "model.beta": 0},
        "with KL": _AS_PUBLISHED | {"model.attention": False},
    },
    "table4": {f"k={k}": {"model.k": k} for k in (1.0, 1.3, 1.6, 1.9, 2.1)},
    "table5": _baselines(clipping=False) | _TABLE_6,
    "table6": _TABLE_6,
    "alpha-beta": {
        f"alpha={alpha}, beta={beta}": {"model.alpha": alpha, "model.beta": beta}
        for alpha, beta in ((0, 1), (0.2, 0.8), (0.4, 0.6), (0.8, 0.2), (1, 0))
    },
}
