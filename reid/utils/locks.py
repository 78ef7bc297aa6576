"""Exclusive access to a run directory or an index."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reid.utils.errors import ReidError
from reid.utils.files import TEMPORARY_FILE_GLOB, remove_empty_directories
from reid.utils.logger import logger
from reid.utils.process_group import is_main_process

LOCK_FILE = ".lock"


@contextmanager
def lock_directory(directory: Path, marker_name: str, *, blocking: bool = False) -> Iterator[None]:
    """Create and lock `directory` on rank 0. The operating system releases the lock however the process ends.

    If the directory holds no file `marker_name` at the end, the command was refused, and the lock file and any
    directories that this call created are removed.
    """
    if not is_main_process():
        yield
        return
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    if directory.exists() and not directory.is_dir():
        raise ReidError(f"The output directory {directory} is a file. Choose another --out.")
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not blocking:
            raise ReidError(f"Another run is using {directory}. Wait for it, or choose another --out.") from None
        logger.info(f"Waiting for another command that is using {directory}.")
        lock.acquire()
    try:
        for stale_file in directory.glob(TEMPORARY_FILE_GLOB) if (directory / marker_name).exists() else ():
            stale_file.unlink(missing_ok=True)
        yield
    finally:
        is_unused = not (directory / marker_name).exists()
        if is_unused:
            with suppress(OSError):  # Windows cannot unlink an open file; there, filelock removes it on release
                (directory / LOCK_FILE).unlink()
        lock.release()
        if is_unused:
            remove_empty_directories(created_directories)
