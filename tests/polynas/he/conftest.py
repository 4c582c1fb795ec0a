import functools

import pytest
import torch

from polynas import native
from polynas.he.runtime import ring as rings

SLOW = pytest.mark.slow


@pytest.fixture(params=[pytest.param(16, marks=SLOW), 8, pytest.param(4, marks=SLOW)])
def lanes(request, monkeypatch):
    """16 lanes are AVX-512 where the CPU has it, and elsewhere the same code in parts."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    target = "haswell" if request.param < 16 and has_avx512 else "native"
    flags = [x.replace("native", target) for x in native.FLAGS] + [f"-DLANES={request.param}"]
    monkeypatch.setattr(native, "FLAGS", flags)
    monkeypatch.setattr(rings, "library", functools.cache(rings.library.__wrapped__))
    return request.param
