"""The device and the precision that suit this machine."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from insulab.models.convolution import use_lean_convolutions
from insulab.models.settings import Precision


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype = torch.float32

    @classmethod
    def detect(cls, precision: Precision = "auto", mps: bool = False) -> Self:
        """A GPU if this process sees one. Workers hide the GPUs that they were not given.

        Apple's is taken only if `mps` allows it: it has neither float64 nor DDP.
        """
        if torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            fastest = torch.bfloat16 if native else torch.float16
        elif mps and torch.backends.mps.is_available():
            device, fastest = torch.device("mps"), torch.float32
        else:
            device = torch.device("cpu")
            fastest = torch.bfloat16 if _cpu_has_bfloat16() else torch.float32
        return cls(device, fastest if precision == "auto" else getattr(torch, precision))

    def place(self, model: nn.Module) -> nn.Module:
        # A user's own model may need what lean convolutions lack, such as second derivatives.
        ours = type(model).__module__.startswith("insulab.")
        if ours and self.device.type == "cpu" and self.dtype == torch.float32:
            use_lean_convolutions(model)
        return model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)


def true_float32() -> AbstractContextManager[object]:
    """Recent GPUs would round float32 convolutions to 10 bits, and so disagree with a CPU."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def _cpu_has_bfloat16() -> bool:
    """Whether it is native. Emulated bfloat16 is slower than float32."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
