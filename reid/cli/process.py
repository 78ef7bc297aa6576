"""Process-wide settings. The command line applies them; the library never does."""

import ctypes
import logging
import os
import platform
from pathlib import Path

from reid.utils.logger import logger
from reid.utils.progress import console_handler
from reid.utils.signals import SIGTERM_EXIT_STATUS

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's option numbers for mallopt
MALLOC_THRESHOLDS = {M_TRIM_THRESHOLD: 2**31 - 1, M_MMAP_THRESHOLD: 2**28}
TRANSPARENT_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")


def log_to_console() -> None:
    """Print the `reid` logger's records and progress bars on standard error."""
    logger.addHandler(console_handler)
    logger.setLevel(logging.INFO)


def exit_with_resume_advice() -> None:
    logger.warning("Stopped by SIGTERM. Run the same command to continue.")
    raise SystemExit(SIGTERM_EXIT_STATUS)


def tune_process() -> None:
    """Tune this process for running a network: glibc's allocator, huge pages and cuDNN autotuning.

    Results on a CPU do not change. Call it before the first tensor is created, when torch decides on huge pages:

        import reid

        reid.tune_process()
    """
    if platform.libc_ver()[0] == "glibc":
        # By default glibc unmaps each large tensor when it is freed, and the next step pays for the page faults again.
        for option, size in MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(option, size)
        if TRANSPARENT_HUGE_PAGES.exists():
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    import torch

    torch.backends.cudnn.benchmark = True
