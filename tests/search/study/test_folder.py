from pathlib import Path

import pytest

from polynas import InputError
from search.study.folder import RunFolder


def test_a_folder_has_one_driver_and_is_never_someone_elses():
    folder = RunFolder.choose(None, "../a b")
    assert folder.path == Path("runs/a-b").resolve()
    with folder.locked(), pytest.raises(InputError, match="another search"), folder.locked():
        pass
    (folder.path / "models").mkdir()
    with pytest.raises(InputError, match="would replace its models"):
        folder.require_ours()
