"""DANet's attention over positions and over channels. Both start switched off by a gate."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

# Keys are means over cells this wide. With one for each position, a 1024 px photo takes 17 GB.
_CELL = 8
_AT_ONCE = 2048  # positions, so that their weights stay in the cache


class DualAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, max(1, channels // 8))
        self.key = nn.Linear(channels, max(1, channels // 8))
        self.value = nn.Linear(channels, channels)
        self.gates = nn.Parameter(torch.zeros(2))

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return self._attend(features)
        # The weights by position are cheap to compute again, and large to keep.
        attended: Tensor = checkpoint(self._attend, features, use_reentrant=False)
        return attended

    def _attend(self, features: Tensor) -> Tensor:
        places, cells = _rows(features), _rows(functional.avg_pool2d(features, _CELL))
        keys = self.key(cells) / self.key.out_features**0.5
        # A mean over positions, where DANet has a sum: a tile may be larger than a training view.
        # It is divided first, since the sum would overflow float16.
        shrunk = places * places.shape[1] ** -0.5
        likeness = shrunk.mT @ shrunk
        # The gates scale the small factors, so that nothing as large as the map is kept for them.
        by_channel = self.gates[1] * (-likeness).softmax(-1).mT
        values = self.gates[0] * self.value(cells)

        def mix(part: Tensor) -> Tensor:
            by_position = (self.query(part) @ keys.mT).softmax(-1)
            return torch.baddbmm(torch.baddbmm(part, part, by_channel), by_position, values)

        # An exported graph takes any size, and so cannot count the parts.
        parts = [places] if torch.compiler.is_exporting() else places.split(_AT_ONCE, 1)
        mixed = torch.cat([mix(part) for part in parts], 1)
        return torch.unflatten(mixed, 1, features.shape[2:]).permute(0, 3, 1, 2)


def _rows(features: Tensor) -> Tensor:
    """(photos, positions, channels), which is how channels-last features already lie."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)
