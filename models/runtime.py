"""An exported network in ONNX Runtime, standing in for the module that it was made from."""

import os
import threading
from typing import Any

import torch
from torch import Tensor, nn

from insulab.models.extras import require

# Else ONNX Runtime may report its use to its makers. It reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_PROVIDERS = {
    "TensorrtExecutionProvider": {},  # with any option, it would ignore the ORT_TENSORRT_ variables
    "CUDAExecutionProvider": {"use_tf32": "0"},  # else it rounds to 10 bits, and fails the check
    "CPUExecutionProvider": {},
}


class Graph(nn.Module):
    """Takes float32 pixels, shaped (pictures, height, width, 3). Threads may share it."""

    home: Tensor

    def __init__(self, content: bytes) -> None:
        super().__init__()
        require("onnx", "An exported bundle", "onnxruntime")
        self.register_buffer("home", torch.empty(0), persistent=False)  # tells callers the device
        self._content, self._lock = content, threading.Lock()
        self._sessions: dict[int, Any] = {}

    def outputs(self, pixels: Tensor) -> list[Tensor]:
        values = self._session().run(None, {"pixels": pixels.float().cpu().numpy()})
        return [torch.from_numpy(value).to(pixels.device) for value in values]

    def _session(self) -> Any:
        """With as many threads as torch has been given here."""
        import onnxruntime

        with self._lock:
            if (threads := torch.get_num_threads()) not in self._sessions:
                onnxruntime.disable_telemetry_events()
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, 3
                # Between calls, torch needs the cores.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                present = onnxruntime.get_available_providers()
                self._sessions[threads] = onnxruntime.InferenceSession(
                    self._content, options, [one for one in _PROVIDERS.items() if one[0] in present]
                )
            return self._sessions[threads]
