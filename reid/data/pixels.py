"""Conversion of one image (a file, a Pillow image, an array or a tensor) to 8-bit RGB pixels."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

if TYPE_CHECKING:
    from torch import Tensor

type Size = tuple[int, int]  # height, width
type ImageInput = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor

MAX_PIXEL_COUNT = 64_000_000
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF")
# A 16-bit image whose values all lie below this may hold 8- to 14-bit data, and then its scale is unknown.
MIN_16_BIT_PEAK_VALUE = 2**14
UNKNOWN_BIT_DEPTH_MESSAGE = "a 16-bit image that uses at most 14 bits, so its scale is unknown; save it with 8 bits"
EXIF_MARKER = b"Exif\0\0"
MAX_JPEG_SEGMENT_SIZE = 2**16
TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(ValueError):
    """One image cannot be used. The message is a phrase that describes the image, such as "damaged"."""


def decode_image(source: ImageInput, size: Size) -> np.ndarray:
    """Return `source` as uint8 RGB (H, W, 3), with its EXIF orientation applied and resized to `size`.

    Raise ImageError if it cannot be decoded.
    """
    try:
        if isinstance(source, str | os.PathLike):
            with _open_image(source) as image:
                return _convert_image(image, size)
        return _convert_image(source if isinstance(source, Image.Image) else _convert_array(source), size)
    except (ImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise ImageError("not JPEG, PNG, BMP, WebP, TIFF or AVIF") from None
    except Image.DecompressionBombError:
        raise _make_size_error() from None
    except Exception as error:  # Pillow's decoders have no common exception type
        raise ImageError(getattr(error, "strerror", None) or "damaged") from None


def is_single_image(source: Any) -> bool:
    """Return whether `source` represents one image, valid or not, rather than a batch or a collection."""
    if _is_array(source):
        is_array_of_images = source.ndim == 1 and str(source.dtype).startswith(("<U", "object"))  # paths or objects
        return source.ndim < 4 and not is_array_of_images
    return isinstance(source, str | bytes) or not isinstance(source, Iterable)


def _is_array(source: object) -> bool:
    """Return whether `source` is a NumPy array or a torch tensor, without importing torch."""
    return isinstance(source, np.ndarray) or hasattr(source, "detach")


def _open_image(path: str | os.PathLike[str]) -> Image.Image:
    """Return the image at `path`, opened but not loaded."""
    try:
        return Image.open(path, formats=IMAGE_FORMATS)
    except UnidentifiedImageError:
        content = Path(path).read_bytes()
        if not content.startswith(b"\xff\xd8") or EXIF_MARKER not in content:
            raise
    # Pillow rejects a whole JPEG if it cannot parse its EXIF resolution, so the EXIF is attached after opening.
    content_without_exif = content.replace(EXIF_MARKER, bytes(len(EXIF_MARKER)), 1)
    image = Image.open(io.BytesIO(content_without_exif), formats=["JPEG"])
    image.info["exif"] = content[content.index(EXIF_MARKER) :][:MAX_JPEG_SEGMENT_SIZE]
    return image


def _make_size_error() -> ImageError:
    return ImageError(f"above {MAX_PIXEL_COUNT // 10**6} megapixels")


def _convert_array(source: Any) -> Image.Image:
    """Return the array or tensor `source` as a Pillow image. Raise ImageError for an unsupported shape or dtype."""
    if not _is_array(source):
        raise ImageError(f"{'None' if source is None else type(source).__name__}, not a path, image, array or tensor")
    if 0 in source.shape:
        raise ImageError(f"an empty crop of shape {tuple(source.shape)}")
    array = source if isinstance(source, np.ndarray) else _convert_tensor(source)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(f"{array.dtype} {array.shape}, not uint8 RGB (height, width, 3)")
    return Image.fromarray(array)


def _convert_tensor(tensor: "Tensor") -> np.ndarray:
    """Return `tensor` as a channels-last array, with floating-point values in [0, 1] converted to uint8.

    A 3-D tensor whose first dimension is 1 or 3 is read as channels-first.
    """
    tensor = tensor.detach().cpu()
    if tensor.ndim == 3 and tensor.shape[0] in (1, 3):
        tensor = tensor.permute(1, 2, 0).squeeze(2)
    return _convert_unit_range(tensor.float().numpy()) if tensor.is_floating_point() else tensor.numpy()


def _convert_unit_range(values: np.ndarray) -> np.ndarray:
    """Return `values` in [0, 1] as uint8. Raise ImageError if any is outside that range."""
    levels = (values * 255).round()
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise ImageError("floating-point values outside [0, 1], so their scale is unknown; convert them to uint8")
    return levels.astype(np.uint8)


def _convert_image(image: Image.Image, size: Size) -> np.ndarray:
    """Return `image`, in any Pillow mode, as uint8 RGB (H, W, 3), oriented by its EXIF and resized to `size`."""
    if not image.width * image.height:
        raise ImageError(f"an empty crop of {image.width} x {image.height} pixels")
    if image.width * image.height > MAX_PIXEL_COUNT:
        raise _make_size_error()
    # Pillow keeps only the high byte of 16-bit colour, and `load` discards the file's bit depth.
    is_truncated_to_8_bits = len(image.getbands()) > 1 and any(
        depth in str(tile.args) for tile in getattr(image, "tile", ()) for depth in (";16B", ";16L", ";16N")
    )
    image.load()
    transpose = _get_exif_transpose(image)
    if image.mode == "F":
        image = Image.fromarray(_convert_unit_range(np.asarray(image)))
    elif image.mode.startswith("I"):
        image = Image.fromarray(_convert_16_bit(np.asarray(image)))
    elif image.mode == "P":  # a direct conversion to RGB warns if the palette has transparency
        image = image.convert("RGBA")
    image = image.convert("RGB")
    if is_truncated_to_8_bits and np.asarray(image).max() < MIN_16_BIT_PEAK_VALUE >> 8:
        raise ImageError(UNKNOWN_BIT_DEPTH_MESSAGE)
    if transpose is not None:
        image = image.transpose(transpose)
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def _get_exif_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the transpose that applies the EXIF orientation of `image`, or None if none is needed."""
    try:
        return TRANSPOSE_BY_EXIF_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF raises many exception types, and does not affect the pixels
        return None


def _convert_16_bit(values: np.ndarray) -> np.ndarray:
    """Return the 16-bit `values` as uint8. Raise ImageError if their bit depth cannot be determined."""
    if values.min() < 0 or values.max() >= 2**16:
        raise ImageError("integer values outside the 16-bit range; save it with 8 bits")
    is_widened_8_bit = not (values % 257).any()  # 8-bit data is scaled to 16 bits by 65535 / 255 = 257
    if values.max() < MIN_16_BIT_PEAK_VALUE and not is_widened_8_bit:
        raise ImageError(UNKNOWN_BIT_DEPTH_MESSAGE)
    return (values >> 8).astype(np.uint8)
