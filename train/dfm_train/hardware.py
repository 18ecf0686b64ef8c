"""Where training runs: the device, its precision, and this process's place under `torchrun`."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from dfm_stream.devices import parse_device
from dfm_stream.errors import DfmError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)

    def gather[Item](self, item: Item) -> list[Item]:
        """Every process's item. It also makes them wait for each other."""
        items = [item] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(items, item)
        return items


@contextmanager
def open_hardware(device_name: str) -> Iterator[Hardware]:
    gpu = parse_device(device_name)
    device = torch.device("cpu") if gpu is None else torch.device("cuda", int(os.environ.get("LOCAL_RANK", gpu)))
    if gpu is not None:
        if device.index >= torch.cuda.device_count():
            raise DfmError(
                f"PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices, so it cannot use "
                f"{device}. Install its CUDA build and an NVIDIA driver, or pass --device cpu"
            )
        torch.cuda.set_device(device)
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations for the next step: faulting them in again costs a quarter of the time.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    if "WORLD_SIZE" not in os.environ:
        yield Hardware(device)
        return
    distributed.init_process_group("gloo" if gpu is None else "nccl")
    try:
        yield Hardware(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
