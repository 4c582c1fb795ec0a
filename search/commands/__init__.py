"""What each command but `run` and `finalize` does. None of them needs Ray."""

from typing import Literal

# Here, so that the command line can list them without importing a command.
ExportFormat = Literal["bundle", "pt2", "onnx", "mlflow"]
Split = Literal["test", "val", "train", "all"]
