"""The store of decoded images, which is the only form in which search and training receive a data set."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reid.data.images import decode_blocks
from reid.data.pixels import Size
from reid.data.samplers import group_indices_by_label
from reid.runtime.device import to_device
from reid.utils.errors import WriteError
from reid.utils.files import make_write_error

MAX_FREE_MEMORY_FRACTION = 0.25  # of a CUDA device, for the decoded images
GRAYSCALE_SAMPLE_SIZE = 32
MAX_GRAYSCALE_CHANNEL_DIFFERENCE = 0.004  # about one 8-bit level


@dataclass(frozen=True)
class ImageStore:
    """`pixels` (N, H, W, 3) in uint8 and camera indices (N,), with no file names and no identities.

    Batches are returned on `device`, which can differ from the device of `pixels`.
    """

    pixels: Tensor
    cameras: np.ndarray
    device: torch.device
    _: KW_ONLY
    tracks: np.ndarray | None = None  # (N,) indices; no two cameras have one in common
    times: np.ndarray | None = None  # (N,) seconds; NaN is unknown
    pixel_rows: np.ndarray | None = None  # (N,) in a view: the row of `pixels` that holds each image

    def __len__(self) -> int:
        return len(self.cameras)

    def get_tracks(self) -> np.ndarray:
        """Return a track index (N,) for each image. An image without a track has one of its own."""
        return np.arange(len(self)) if self.tracks is None else self.tracks

    def get_times(self) -> np.ndarray:
        return np.full(len(self), np.nan) if self.times is None else self.times

    def make_view(self, indices: np.ndarray) -> "ImageStore":
        """Return a store of the images at `indices`, without copying their pixels."""
        return ImageStore(
            self.pixels,
            self.cameras[indices],
            self.device,
            tracks=self.get_tracks()[indices],
            times=self.get_times()[indices],
            pixel_rows=self._get_pixel_rows(indices),
        )

    def _get_pixel_rows(self, indices: np.ndarray) -> np.ndarray:
        return indices if self.pixel_rows is None else self.pixel_rows[indices]

    def get_images(self, indices: np.ndarray) -> Tensor:
        """Return the images at `indices` (B,) as float32 (B, 3, H, W) in [0, 1], on `device`."""
        rows = to_device(self._get_pixel_rows(indices), self.pixels.device)
        return to_images(self.pixels.index_select(0, rows), self.device)

    def iter_batches(self, indices: np.ndarray | None = None) -> Iterator[Tensor]:
        """Return an iterator over the images at `indices` (by default, all), in batches of nearly equal size."""
        indices = np.arange(len(self)) if indices is None else indices
        batch_count = math.ceil(len(indices) / get_inference_batch_size(self.device))
        return map(self.get_images, np.array_split(indices, batch_count))


@dataclass(frozen=True)
class LabelledStore(ImageStore):
    """An image store with identity `labels` (N,), numbered from 0, for supervised training."""

    labels: np.ndarray

    def select_subset(self, indices: np.ndarray, labels: np.ndarray) -> "LabelledStore":
        """Return a new store with a copy of the images at `indices`, labelled with `labels`."""
        pixels = self.pixels[to_device(indices, self.pixels.device)]
        return LabelledStore(pixels, self.cameras[indices], self.device, labels)


def find_grayscale_cameras(store: ImageStore) -> list[int]:
    """Return the indices of the cameras whose sampled images in `store` are mostly grayscale, as with infrared."""
    grayscale_cameras = []
    for camera, indices in enumerate(group_indices_by_label(store.cameras)):
        images = store.get_images(indices[:GRAYSCALE_SAMPLE_SIZE])
        channel_differences = images.diff(dim=1).abs().mean((1, 2, 3))
        if channel_differences.median() < MAX_GRAYSCALE_CHANNEL_DIFFERENCE:
            grayscale_cameras.append(camera)
    return grayscale_cameras


def get_inference_batch_size(device: torch.device) -> int:
    """Return the number of images per forward pass without gradients on `device`."""
    return 64 if device.type == "cpu" else 256


def to_images(pixels: Tensor, device: torch.device) -> Tensor:
    """Return uint8 `pixels` (B, H, W, 3) as float32 images (B, 3, H, W) in [0, 1], on `device`.

    The result is contiguous, since augmentation operations are faster on whole colour planes.
    """
    planes = to_device(pixels, device).permute(0, 3, 1, 2)
    return planes.to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def decode_pixels(paths: Sequence[str], size: Size, device: torch.device, directory: Path) -> Tensor:
    """Return the images at `paths`, resized to `size`, as uint8 (N, H, W, 3).

    They are kept on `device` if it is a CUDA device with enough free memory, and otherwise in a memory-mapped temporary
    file in `directory`. That file is unlinked, so the operating system frees it even if the process is killed.
    """
    shape = (len(paths), *size, 3)
    required_bytes = math.prod(shape)
    blocks = decode_blocks(paths, size, "Decoding")
    if device.type == "cuda" and required_bytes < MAX_FREE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]:
        return torch.cat([torch.from_numpy(block).to(device) for block in blocks])
    if required_bytes >= (free_bytes := shutil.disk_usage(directory).free):
        raise WriteError(
            f"The decoded images need {required_bytes / 2**30:.1f} GiB, and the disk of {directory} has "
            f"{free_bytes / 2**30:.1f} GiB free. Put --out on a larger disk, or lower model.height and model.width."
        )
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            for block in blocks:  # on a full disk, `write` raises OSError, but a write to a mapping raises SIGBUS
                file.write(block.data)
            file.flush()
            return torch.from_numpy(np.memmap(file, dtype=np.uint8, mode="r+", shape=shape))
    except OSError as error:
        raise make_write_error(directory, error) from None
