"""The listing of every image file below a directory."""

import os
from collections import deque
from pathlib import Path
from typing import NamedTuple

from reid.utils.errors import ReidError

READABLE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".avif")
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".gif", ".jxl", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".qoi"),
    *(".dib", ".pcx", ".psd", ".exr", ".hdr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".apng", ".mpo"),
)
RUN_CONFIG_NAME, RUN_CONFIG_PREFIX = "config.yaml", b"run:"
RUN_FIGURE_NAMES = ("policy.png", "effects.png", "features.png", "ablation.png", "policies.png", "sweep.png")

# Skip reasons.
HIDDEN_FILE = "hidden, or archive metadata"
UNSUPPORTED_FORMAT = "not JPEG, PNG, BMP, WebP, TIFF or AVIF"
RUN_OUTPUT = "figures of a reid run"
DUPLICATE_LINK = "reached again through a symbolic link"


class ImageFile(NamedTuple):
    """A file with an image suffix, located relative to the listed directory."""

    directories: tuple[str, ...]  # from the listed directory down to the file
    name: str
    path: str  # as in CropTable.paths
    skip_reason: str = ""  # set if no reader may use the file

    @property
    def relative_path(self) -> str:
        return "/".join((*self.directories, self.name))


class _Directory(NamedTuple):
    """A directory to visit. Its descendants inherit `skip_reason` and `is_in_run`."""

    names: tuple[str, ...]
    real_path: str
    skip_reason: str = ""
    is_in_run: bool = False


def list_image_files(root: Path) -> list[ImageFile]:
    """Return the files below `root` that have an image suffix, sorted by directory and then by name."""
    files: list[ImageFile] = []
    visited_paths: set[str] = set()
    pending_directories = deque([_Directory((), str(root.resolve()))])
    while pending_directories:
        directory = pending_directories.popleft()
        if not directory.skip_reason:
            if directory.real_path in visited_paths:
                directory = directory._replace(skip_reason=DUPLICATE_LINK)
            visited_paths.add(directory.real_path)
        entries = _scan_directory(directory)
        is_in_run = directory.is_in_run or any(
            entry.name == RUN_CONFIG_NAME and _is_run_config(entry) for entry in entries
        )
        for entry in entries:
            name = entry.name
            is_hidden = name[0] == "." or name == "__MACOSX"
            skip_reason = directory.skip_reason or (HIDDEN_FILE if is_hidden else "")
            if entry.is_dir():
                child = _Directory((*directory.names, name), os.path.realpath(entry), skip_reason, is_in_run)
                if not entry.is_symlink():
                    pending_directories.appendleft(child)
                elif not skip_reason and not Path(directory.real_path).is_relative_to(child.real_path):
                    # A link to an ancestor would form a cycle. Other links are visited last, so that a directory's
                    # real name takes precedence.
                    pending_directories.append(child)
            elif name.lower().endswith(READABLE_SUFFIXES):
                skip_reason = skip_reason or (RUN_OUTPUT if is_in_run and name in RUN_FIGURE_NAMES else "")
                files.append(ImageFile(directory.names, name, entry.path, skip_reason))
            elif name.lower().endswith(UNSUPPORTED_SUFFIXES):
                files.append(ImageFile(directory.names, name, entry.path, skip_reason or UNSUPPORTED_FORMAT))
    return sorted(files)


def _scan_directory(directory: _Directory) -> list[os.DirEntry[str]]:
    """Return the entries of `directory`. If it is unreadable, raise ReidError unless it is skipped anyway."""
    try:
        with os.scandir(directory.real_path) as entries:
            return list(entries)
    except OSError as error:
        if directory.skip_reason:
            return []
        raise ReidError(f"Cannot list {directory.real_path}: {error.strerror}.") from None


def _is_run_config(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` begins like the config.yaml of a run directory."""
    try:
        with Path(entry).open("rb") as stream:
            head = stream.read(64)
    except OSError:
        return False
    return head.startswith(RUN_CONFIG_PREFIX) and b"reid-run" in head
