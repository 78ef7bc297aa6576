"""Decoding and hashing of many images on several threads."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.pixels import ImageError, ImageInput, Size, decode_image
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.progress import show_progress
from reid.utils.text import format_count

IMAGES_PER_TASK = 64
IMAGES_PER_BLOCK = 1024
MAX_LISTED_FAILURES = 100
MAX_THREAD_COUNT = 16


def map_images[Item, Result](
    function: Callable[[Item], Result], images: Sequence[Item], description: str
) -> Iterator[list[Result]]:
    """Yield the results of `function` on `images`, in order and in lists of up to IMAGES_PER_BLOCK.

    After a failure nothing more is yielded, but all images are still processed, so that one ReidError can name every
    failure. `description` labels the progress bar.
    """
    failed_indices_by_reason: dict[str, list[int]] = defaultdict(list)

    def run_task(start: int) -> list[Result]:
        results = []
        for index in range(start, min(start + IMAGES_PER_TASK, len(images))):
            try:
                results.append(function(images[index]))
            except (ImageError, OSError) as error:
                failed_indices_by_reason[getattr(error, "strerror", None) or str(error)].append(index)
        return results

    with ThreadPoolExecutor(min(MAX_THREAD_COUNT, os.cpu_count() or 1)) as pool:
        for start in show_progress(range(0, len(images), IMAGES_PER_BLOCK), description):
            task_starts = range(start, min(start + IMAGES_PER_BLOCK, len(images)), IMAGES_PER_TASK)
            results = list(chain.from_iterable(pool.map(run_task, task_starts)))
            if not failed_indices_by_reason:
                yield results
    if failed_indices_by_reason:
        raise ReidError(_format_failures(images, failed_indices_by_reason))


def _format_failures(images: Sequence[object], failed_indices_by_reason: dict[str, list[int]]) -> str:
    """Return an error message that names the failed `images`, grouped by reason."""
    failure_count = sum(map(len, failed_indices_by_reason.values()))
    sentences = [f"{format_count(failure_count, 'image')} cannot be used."]
    for reason, indices in sorted(failed_indices_by_reason.items()):
        names = (get_image_name(images[index], index) for index in sorted(indices))
        sentences.append(f"{format_truncated_list(names, MAX_LISTED_FAILURES)}: {reason}.")
    return " ".join(sentences)


def get_image_name(image: object, index: int) -> str:
    """Return the name of `image` for messages: its path, or "crop `index`" if it is in memory."""
    return os.fsdecode(image) if isinstance(image, str | os.PathLike) else f"crop {index}"


def decode_blocks(images: Sequence[ImageInput], size: Size, description: str) -> Iterator[np.ndarray]:
    """Yield `images` in order, resized to `size`, as uint8 blocks (B, H, W, 3). `description` labels the progress."""
    return map(np.stack, map_images(lambda image: decode_image(image, size), images, description))


def check_decodable(paths: Sequence[str]) -> None:
    """Raise a ReidError that names every file in `paths` that cannot be decoded."""
    for _ in decode_blocks(paths, (1, 1), "Checking images"):
        pass


def hash_file(path: str) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def add_content_hashes(crops: CropTable) -> CropTable:
    """Return `crops` with the column `hashes` filled in."""
    hashes, is_unhashed = crops.hashes.copy(), crops.hashes == ""
    hash_blocks = map_images(hash_file, crops.paths[is_unhashed].tolist(), "Hashing")
    hashes[is_unhashed] = list(chain.from_iterable(hash_blocks))
    return crops.with_columns(hashes=hashes)
