"""Settings for a process that makes and frees large batches all the time. Apply them before any import."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here gains from its idle-spinning threads
    # Large arrays here are short-lived or mostly empty, so huge pages would only cost time and memory.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Batches hold many lists and no cycles. At the default of 700, collections take a third of a join's time.
    gc.set_threshold(1_000_000)
    if platform.libc_ver()[0] == "glibc":
        # One pool for all threads and for Arrow, which keeps a batch's memory for the next batch.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 96 << 20):
            ctypes.CDLL(None).mallopt(option, value)
