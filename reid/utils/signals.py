"""A temporary handler for SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM  # as a shell reports it


@contextmanager
def handle_sigterm(handler: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `handler` on SIGTERM. Only the main thread can set a handler; others change nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)
