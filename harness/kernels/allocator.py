"""Make glibc reuse the memory of large tensors, where it would page it in afresh every epoch."""

import ctypes
import platform

import pyarrow

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_REUSED = 32 * 2**20
"""The most that every 64-bit glibc accepts. Larger tensors go back to the system when they are freed."""
MOST_KEPT = 2**30


def keep_freed_memory() -> None:
    """It affects the whole process, so call it only in one that exists to train."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED):
            libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


def release_freed_memory() -> None:
    """After a large piece of work, so that its peak does not count for what follows."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    pyarrow.default_memory_pool().release_unused()
