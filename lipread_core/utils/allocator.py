"""Tune the C memory allocator. This needs no torch, so the app can do it at startup."""

import ctypes
import platform

# Parameter numbers of glibc's mallopt, from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def tune_allocator() -> None:
    """Make glibc keep freed memory, so that activations cause no page faults at the next step.

    This changes the whole process, so only training and the package's own entry points call it.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)
