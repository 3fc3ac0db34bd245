import pytest
import timm
import torch
from safetensors.torch import save_file

from insulab.errors import InputError
from insulab.models.pretrained import create_backbone, freeze


@pytest.fixture
def weights(tmp_path):
    source = timm.create_model("test_resnet")
    for tensor in source.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5)
    save_file(source.state_dict(), tmp_path / "weights.safetensors")
    return source.eval(), str(tmp_path / "weights.safetensors")


def test_a_local_file_is_loaded_and_freezing_changes_no_output(weights):
    source, path = weights
    backbone, pixels = create_backbone("test_resnet", path).module.eval(), torch.rand(2, 3, 32, 32)
    freeze(backbone, 2)
    expected = source.forward_features(pixels)
    torch.testing.assert_close(backbone.forward_features(pixels), expected, rtol=1e-3, atol=1e-3)
    trained = {name.split(".")[0] for name, p in backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer3", "layer4"}


def test_weights_that_cannot_be_downloaded_say_how_to_use_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"Cannot download.*model\.weights=PATH"):
        create_backbone("resnet18.a1_in1k", "pretrained")


def test_other_weights_are_never_a_silent_random_start(weights, tmp_path):
    save_file({"other": torch.zeros(1)}, tmp_path / "other")
    (tmp_path / "cut").write_bytes(b"half")
    for name, path, message in [
        ("resnet10t", weights[1], "other shapes"),
        ("test_resnet", tmp_path / "other", "they lack conv1"),
        ("test_resnet", tmp_path / "cut", "model.weights=PATH"),
        ("test_resnet", tmp_path / "absent", "model.weights=PATH"),
        ("resnet_18", "random", "Did you mean 'resnet18'"),
    ]:
        with pytest.raises(InputError, match=message):
            create_backbone(name, str(path))
