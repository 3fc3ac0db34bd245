import pytest
import torch

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def random_boxes():
    """Makes seeded float64 boxes with centres in a square of side `field`."""
    generator = torch.Generator().manual_seed(0)

    def make(count, field=100.0, sides=(2.0, 60.0)):
        low = torch.tensor([0, 0, sides[0], sides[0], -360])
        high = torch.tensor([field, field, sides[1], sides[1], 360])
        return low + (high - low) * torch.rand(count, 5, generator=generator, dtype=torch.float64)

    return make
