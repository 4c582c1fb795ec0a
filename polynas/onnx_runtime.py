"""Opens an ONNX model on this machine's CPU. It needs no torch."""

from pathlib import Path
from typing import Any

from polynas.cores import usable_cores


def session_for(model: Path | bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()  # by itself it pins a thread to every core
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
