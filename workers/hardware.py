"""The device to train on, and the precision that it is fast at."""

import torch


def training_device(*, use_gpu: bool = True) -> torch.device:
    # Ray shows a worker only the GPU that is its own.
    return torch.device("cuda:0" if use_gpu and torch.cuda.is_available() else "cpu")


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    # Emulated bfloat16 is slower than float32, so `auto` wants it in hardware.
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def is_out_of_memory(error: BaseException) -> bool:
    from_cpu_allocator = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return from_cpu_allocator or isinstance(error, MemoryError | torch.OutOfMemoryError)
