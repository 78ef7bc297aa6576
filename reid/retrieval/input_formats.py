"""The input that an exported graph takes, which depends on its consumer."""

from typing import NamedTuple

import numpy as np

from reid.models.architecture import IMAGENET_MEAN, IMAGENET_STD


class InputFormat(NamedTuple):
    """RGB images (B, 3, H, W) of `dtype`, whose values are (value in [0, 1] - `mean`) / `std`."""

    dtype: type[np.generic]
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)

    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the uint8 RGB `pixels` (B, H, W, 3) in this format."""
        images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=self.dtype)
        if self.dtype is not np.uint8:
            mean, std = np.array([self.mean, self.std], dtype=np.float32)[:, :, None, None]
            images -= 255 * mean
            images /= 255 * std
        return images


# By the metadata field `consumer`, which the default export lacks.
INPUT_FORMATS = {
    None: InputFormat(np.uint8, std=(1 / 255,) * 3),
    "boxmot": InputFormat(np.float32, IMAGENET_MEAN, IMAGENET_STD),
    "ultralytics": InputFormat(np.float32),
    "deepstream": InputFormat(np.float32),
    "opencv": InputFormat(np.float32),
}
