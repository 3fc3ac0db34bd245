"""Region relation attention (MGFNet's Eq. 5): every place of a map looks at every other."""

import torch
from torch import Tensor, nn


class RegionAttention(nn.Module):
    """Adds softmax(q k' / sqrt(d)) v to the map, behind a gate that starts shut.

    Untrained attention averages the map, which would erase a small defect before max pooling
    finds it. With the gate, training starts from the pretrained features as they are.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        key_size = max(1, channels // 8)
        self.query = nn.Linear(channels, key_size)
        self.key = nn.Linear(channels, key_size)
        self.value = nn.Linear(channels, channels)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        places = features.flatten(2).mT  # a view of channels-last maps: (batch, places, channels)
        query, key = self.query(places), self.key(places)
        relation = (query * key.shape[-1] ** -0.5 @ key.mT).softmax(-1)
        attended: Tensor = places + self.gate * (relation @ self.value(places))
        return attended.mT.reshape(features.shape)
