"""The ranks that train one model together. Alone, each of these does nothing."""

import os
import socket
from datetime import timedelta
from typing import Any

import psutil
import torch
from torch import Tensor, distributed, nn

_PATIENCE = timedelta(minutes=30)  # a rank may have to download and decode its data first


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own_share() -> slice:
    """Of a batch, or of any samples."""
    return slice(rank(), None, size())


def total(value: Tensor) -> Tensor:
    if size() > 1:
        distributed.all_reduce(value := value.clone())
    return value


def gathered(value: Any) -> list[Any]:
    """Every rank's `value`, for the first rank. The others get an empty list."""
    if size() == 1:
        return [value]
    values = [None] * size() if rank() == 0 else None
    distributed.gather_object(value, values)
    return values or []


def shared(value: Any) -> list[Any]:
    """Every rank's `value`, for every rank."""
    values = [value] * size()
    if size() > 1:
        distributed.all_gather_object(values, value)
    return values


def average_statistics(network: nn.Module) -> None:
    """Each rank normalises its own share of a batch, so their running statistics drift apart."""
    for buffer in network.buffers() if size() > 1 else ():
        if buffer.is_floating_point():
            buffer.copy_(total(buffer.contiguous()) / size())


def host(address: str) -> Any:
    """A meeting point on one address. Left to itself, torch's would listen on all of them."""
    listener = socket.create_server((address, 0))
    port = listener.getsockname()[1]
    return distributed.TCPStore(  # type: ignore[attr-defined]
        address,
        port,
        is_master=True,
        timeout=_PATIENCE,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )


def join(address: str, host: str, port: int, number: int, ranks: int, gpu: int | None) -> None:
    store = distributed.TCPStore(host, port, timeout=_PATIENCE)  # type: ignore[attr-defined]
    _start(store, _interface_of(address), number, ranks, gpu)


def join_alone(*, on_gpu: bool) -> None:
    """DeepSpeed needs a group even so. An in-memory store needs no port."""
    if not distributed.is_initialized():
        gpu = torch.cuda.current_device() if on_gpu else None
        _start(distributed.HashStore(), "lo", 0, 1, gpu)  # type: ignore[attr-defined]


def lost_a_rank(error: BaseException) -> bool:
    is_from_a_collective = isinstance(error, RuntimeError) and "gloo" in str(error)
    return is_from_a_collective or isinstance(error, distributed.DistError)


def _start(store: Any, interface: str | None, number: int, ranks: int, gpu: int | None) -> None:
    """One group for the life of the process. DeepSpeed takes its GPU from `LOCAL_RANK`."""
    os.environ.update(RANK=str(number), LOCAL_RANK=str(gpu or 0), WORLD_SIZE=str(ranks))
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if interface else ():
        os.environ.setdefault(name, str(interface))
    if gpu is not None:
        torch.cuda.set_device(gpu)
    backend = "gloo" if gpu is None else "nccl"
    distributed.init_process_group(
        backend, store=store, rank=number, world_size=ranks, timeout=_PATIENCE
    )


def _interface_of(address: str) -> str | None:
    for name, addresses in psutil.net_if_addrs().items():
        is_loopback = address.startswith("127.") and name.startswith("lo")
        if is_loopback or any(each.address == address for each in addresses):
            return str(name)
    return None
