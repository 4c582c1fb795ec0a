"""What a node checks of itself before it trains."""

import tempfile
import uuid
from pathlib import Path

from polynas.config.datasets import Task
from polynas.data.dataset import load
from polynas.errors import InputError
from workers.job import code_digest
from workers.storage import Storage


def objection_of_this_node(
    code: str, storage: Storage, probe: str, task: Task, data_digest: str
) -> str | None:
    """The rest of a sentence that starts with the node's name."""
    if code != code_digest():
        return (
            "has another version of polynas than the driver. Install the same one there; "
            "`ray up` does that."
        )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if not storage.download(probe, file := Path(scratch, "probe")):
                return f"does not see the driver's {storage}. Share it, or leave out --artifacts."
            storage.upload(file, f"{probe}-{uuid.uuid4().hex}")
    except (OSError, ImportError) as error:
        return f"cannot use {storage}: {error}"
    try:
        if load(task).decoded.digest != data_digest:
            return f"has other data in {task.label} than the driver."
    except (InputError, OSError) as error:
        return f"cannot load the data: {error}"
    return None
