"""Checks of image files that cost one read per file: truncation, duplicates and uncropped frames."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from reid.data.images import hash_file
from reid.data.pixels import IMAGE_FORMATS

HEAD_SIZE = 16384
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
PNG_START, PNG_END = b"\x89PNG", b"\x60\x82"  # the last two bytes of the IEND chunk's CRC
PNG_BIT_DEPTH_OFFSET = 24
RIFF_HEADER_SIZE = 8
FRAME_SAMPLE_SIZE = 32
MIN_FRAME_WIDTH = 640


@dataclass(frozen=True)
class FileScan:
    suspect_paths: list[str]  # files that must be decoded to tell whether they are usable
    duplicate_groups: list[list[int]]  # indices of files with identical content
    frame_paths: list[str]  # sampled files that have the shape of a whole video frame


def scan_files(paths: Sequence[str]) -> FileScan:
    """Return the files among `paths` that may be damaged, that are duplicates, or that may be uncropped frames."""
    suspect_paths, file_sizes = [], []
    indices_by_signature = defaultdict(list)
    for index, path in enumerate(paths):
        try:
            head, tail, file_size = _read_file_ends(path)
        except OSError:
            head, tail, file_size = b"", b"", 0
        if not _is_complete(head, tail, file_size):
            suspect_paths.append(path)
        if file_size:
            indices_by_signature[file_size, hash(head)].append(index)
        file_sizes.append(file_size)
    duplicate_groups = _find_duplicates(paths, indices_by_signature.values())
    return FileScan(suspect_paths, duplicate_groups, _find_frames(paths, file_sizes))


def _find_duplicates(paths: Sequence[str], candidate_groups: Iterable[list[int]]) -> list[list[int]]:
    """Return groups of indices into `paths` with equal content. Only `candidate_groups` of two or more are hashed."""
    indices_by_hash = defaultdict(list)
    for candidate_indices in candidate_groups:
        if len(candidate_indices) > 1:
            for index in candidate_indices:
                indices_by_hash[hash_file(paths[index])].append(index)
    return [indices for indices in indices_by_hash.values() if len(indices) > 1]


def _find_frames(paths: Sequence[str], file_sizes: list[int]) -> list[str]:
    """Return the `paths` that have a video frame's shape, among the largest files and an evenly spaced sample."""
    largest_indices = np.argsort(file_sizes)[-FRAME_SAMPLE_SIZE:].tolist()
    stride = 1 + len(paths) // FRAME_SAMPLE_SIZE
    sampled_indices = sorted({*largest_indices, *range(0, len(paths), stride)})
    return [paths[index] for index in sampled_indices if file_sizes[index] and _is_frame(paths[index])]


def _read_file_ends(path: str) -> tuple[bytes, bytes, int]:
    """Return the first HEAD_SIZE bytes, the last two bytes and the size of the file at `path`.

    It uses a file descriptor, since a file object would double the time.
    """
    descriptor = os.open(path, OPEN_FLAGS)
    try:
        head = os.read(descriptor, HEAD_SIZE)
        if len(head) < HEAD_SIZE:
            return head, head[-2:], len(head)
        file_size = os.lseek(descriptor, -2, os.SEEK_END) + 2
        return head, os.read(descriptor, 2), file_size
    finally:
        os.close(descriptor)


def _is_complete(head: bytes, tail: bytes, file_size: int) -> bool:
    """Return whether the file is an 8-bit JPEG, PNG or WebP that ends where its format requires."""
    if head.startswith(JPEG_START):
        return tail == JPEG_END
    if head.startswith(PNG_START):
        is_16_bit = head[PNG_BIT_DEPTH_OFFSET : PNG_BIT_DEPTH_OFFSET + 1] == b"\x10"
        return tail == PNG_END and not is_16_bit
    is_webp = head[8:12] == b"WEBP"
    return is_webp and int.from_bytes(head[4:8], "little") + RIFF_HEADER_SIZE == file_size


def _is_frame(path: str) -> bool:
    """Return whether the image at `path` is in landscape format and at least MIN_FRAME_WIDTH pixels wide."""
    with (
        suppress(Exception),
        Image.open(path, formats=IMAGE_FORMATS) as image,
    ):  # a damaged file is reported when decoded
        return image.width >= MIN_FRAME_WIDTH and image.width > image.height
    return False
