"""What a node checks of itself before it trains.

An objection is the rest of a sentence that starts with the node's name.
"""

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
    return (
        code_objection(code)
        or storage_objection(storage, probe)
        or data_objection(task, data_digest)
    )


def code_objection(code: str) -> str | None:
    if code == code_digest():
        return None
    return (
        "has another version of polynas than the driver. Install the same one there; "
        "`ray up` does that."
    )


def storage_objection(storage: Storage, probe: str) -> str | None:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if not storage.download(probe, file := Path(scratch, "probe")):
                return f"does not see the driver's {storage}. Share it, or leave out --artifacts."
            storage.upload(file, f"{probe}-{uuid.uuid4().hex}")
    except (OSError, ImportError) as error:
        return f"cannot use {storage}: {error}"
    return None


def data_objection(task: Task, digest: str) -> str | None:
    try:
        if load(task).digest != digest:
            return f"has other data in {task.label} than the driver. Copy the driver's there."
    except (InputError, OSError) as error:
        return f"cannot load the data: {error}"
    return None
