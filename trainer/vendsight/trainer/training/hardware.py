"""Where training runs: the device, its fastest safe precision, and the other ranks under torchrun."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype
    rank: int = 0
    ranks: int = 1

    @classmethod
    def detect(cls) -> "Hardware":
        rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            device = torch.device("cuda", torch.cuda.current_device())
            return cls(device, torch.bfloat16 if native else torch.float16, rank, ranks)
        # Emulated bfloat16 is slower than float32.
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32, rank, ranks)

    def __str__(self) -> str:
        where = f"{torch.get_num_threads()} CPU threads" if self.device.type == "cpu" else torch.cuda.get_device_name()
        return f"{where}, {str(self.precision).removeprefix('torch.')}" + (f", {self.ranks} ranks" * (self.ranks > 1))

    @property
    def loader_workers(self) -> int:
        """On a CPU every core is already busy with the network."""
        local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return 0 if self.device.type == "cpu" else min((os.cpu_count() or 1) // local_ranks, 12)

    def from_leader(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        box = [value]
        if self.ranks > 1:
            distributed.broadcast_object_list(box)
        return box[0]


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel after every step, and faulting them in again costs a tenth of it."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def joined_ranks() -> Iterator[Hardware]:
    """Join the other processes if torchrun started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield Hardware.detect()
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    # The others wait while rank 0 scores the model.
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(hours=2))
    try:
        yield Hardware.detect()
    finally:
        distributed.destroy_process_group()
