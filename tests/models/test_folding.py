import pytest
import torch
from torch import nn

from insulab.models.convolution import use_lean_convolutions
from insulab.models.folding import fold_batch_norms, keep_filters


@pytest.mark.parametrize("shape", [(1, 13, 18), (12, 4, 4), (1, 2, 3)])
def test_a_lean_network_gives_the_same_once_its_weights_are_fixed(shape):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(128, 136, 3, padding=1), nn.BatchNorm2d(136))
    maps = torch.randn(*shape, 128).permute(0, 3, 1, 2)
    network(maps + 1)  # moves the statistics
    wanted = network.eval()(maps)
    use_lean_convolutions(network)
    fold_batch_norms(network)
    keep_filters(network)
    assert isinstance(network[1], nn.Identity)
    with torch.inference_mode():
        torch.testing.assert_close(network(maps), wanted, atol=1e-4, rtol=0)
