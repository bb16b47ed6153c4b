"""Process-wide settings under which training is fastest."""

import ctypes
import platform

import torch

MMAP_MAX, TRIM_THRESHOLD = -4, -1  # glibc's names for mallopt's parameters


def prepare_process(threads: int) -> None:
    """Only for a process that does nothing but train, such as a worker."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are slow
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large gradient goes back to the system, and is faulted in again next step.
        libc = ctypes.CDLL(None)
        libc.mallopt(MMAP_MAX, 0)
        libc.mallopt(TRIM_THRESHOLD, 2**30)
