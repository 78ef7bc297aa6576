"""Deferring SIGTERM until training can save its state."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reid.runtime.distributed import is_true_on_any_rank
from reid.utils.signals import handle_sigterm


@contextmanager
def defer_sigterm() -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether any rank has received SIGTERM. All ranks must call it together.

    When the block ends, a received signal is delivered to the handler that was installed before.
    """
    is_received = threading.Event()
    try:
        with handle_sigterm(is_received.set):
            yield lambda: is_true_on_any_rank(is_received.is_set())
    finally:
        if is_received.is_set():
            signal.raise_signal(signal.SIGTERM)
