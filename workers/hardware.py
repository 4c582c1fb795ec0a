"""The device to train on, whether it works, and the precision that it is fast at."""

import subprocess

import torch

from polynas.errors import InputError, cause_of

_OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
# Only torch's own allocator raises `OutOfMemoryError`.
_OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")


def training_device() -> torch.device:
    """A GPU if torch can use one, or else the CPU."""
    return required_device(use_gpu=torch.cuda.is_available())


def required_device(*, use_gpu: bool) -> torch.device:
    if use_gpu and not torch.cuda.is_available():
        raise InputError(f"this machine {gpu_objection()}")
    return torch.device("cuda", torch.cuda.current_device()) if use_gpu else torch.device("cpu")


def gpu_objection() -> str | None:
    """Why no GPU here computes, and the cure, as the rest of a sentence about the machine."""
    for index in range(max(torch.cuda.device_count(), 1)):
        try:
            torch.ones(1, device=f"cuda:{index}").add(1).item()
            return None
        except (RuntimeError, AssertionError) as error:  # the last from a torch without CUDA
            cause = cause_of(error).partition(". ")[0]
    driver = driver_version()
    return (
        f"cannot use its GPUs: {cause}. It has {f'driver {driver}' if driver else 'no driver'} "
        f"and torch {torch.__version__}. {_cure(driver)}"
    )


def driver_version() -> str | None:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=30).split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    # Emulated bfloat16 is slower than float32, so `auto` wants it in hardware.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def is_out_of_memory(error: BaseException) -> bool:
    says_so = isinstance(error, RuntimeError) and any(x in str(error) for x in _OUT_OF_MEMORY)
    return says_so or isinstance(error, MemoryError | torch.OutOfMemoryError)


def _cure(driver: str | None) -> str:
    if (cuda := torch.version.cuda) is None:
        return "Install a build of torch for CUDA, from pytorch.org."
    oldest = _OLDEST_DRIVER.get(cuda.partition(".")[0], 0)
    if driver is None or int(driver.partition(".")[0]) < oldest:
        return (
            f"That is for CUDA {cuda}: install NVIDIA's driver {oldest or 'for it'} or later, "
            "or a build of torch for an older CUDA, from pytorch.org."
        )
    return "See `nvidia-smi`. If the GPUs are too old for this torch, pytorch.org has other builds."
