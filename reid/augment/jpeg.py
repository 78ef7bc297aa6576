"""Simulated JPEG compression with a quality per image: quantisation of 8 x 8 DCT blocks, with no entropy coding."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image, JpegImagePlugin
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from reid.augment.transform_params import TransformParams
from reid.runtime.device import to_device

BLOCK_SIZE = 8
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
RGB_TO_YCBCR = np.stack([LUMA_WEIGHTS, ((0, 0, 1) - LUMA_WEIGHTS) / 1.772, ((1, 0, 0) - LUMA_WEIGHTS) / 1.402])


def apply_jpeg_compression(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` (B, 3, H, W) compressed at quality 95 - 90 * `params.magnitude`, with no chroma subsampling."""
    image_count, _, height, width = images.shape
    rgb_to_ycbcr, ycbcr_to_rgb, dct_matrix, base_tables = _make_codec_constants(images.device)

    # Scale the quantisation tables as libjpeg does.
    quality = 95 - 90 * params.magnitude
    table_scale = torch.where(quality < 50, 50 / quality, 2 - quality / 50)
    quantization_steps = (base_tables * table_scale + 0.5).floor().clamp(1, 255)

    # Encode: centre the levels on 0, pad to whole blocks, convert to YCbCr, and transform each block.
    padding = (0, -width % BLOCK_SIZE, 0, -height % BLOCK_SIZE)
    rgb_planes = F.pad(255 * images - 128, padding, mode="replicate")
    blocks = F.pixel_unshuffle(torch.einsum("pc,bchw->bphw", rgb_to_ycbcr, rgb_planes), BLOCK_SIZE)
    coefficients = dct_matrix @ blocks.reshape(image_count, 3, BLOCK_SIZE**2, -1)
    coefficients = (coefficients / quantization_steps).round() * quantization_steps

    # Decode: invert each of those steps.
    blocks = (dct_matrix.T @ coefficients).reshape(blocks.shape)
    rgb_planes = torch.einsum("cp,bphw->bchw", ycbcr_to_rgb, F.pixel_shuffle(blocks, BLOCK_SIZE))
    return (rgb_planes[..., :height, :width] + 128) / 255


@cache
def _make_codec_constants(device: torch.device) -> list[Tensor]:
    """Return both colour matrices (3, 3), the 2-D DCT matrix (64, 64) and the quantisation tables, on `device`."""
    dct_matrix_1d = dct(np.eye(BLOCK_SIZE), axis=0, norm="ortho")
    dct_matrix_2d = np.kron(dct_matrix_1d, dct_matrix_1d)
    arrays = RGB_TO_YCBCR, np.linalg.inv(RGB_TO_YCBCR), dct_matrix_2d, _read_standard_tables()
    return [to_device(array.astype(np.float32), device) for array in arrays]


def _read_standard_tables() -> np.ndarray:
    """Return the JPEG standard's quantisation tables (3, 64, 1) for Y, Cb and Cr. Pillow writes them at quality 50."""
    stream = io.BytesIO()
    Image.new("RGB", (BLOCK_SIZE, BLOCK_SIZE)).save(stream, "JPEG", quality=50)
    stream.seek(0)
    luma_table, chroma_table = JpegImagePlugin.JpegImageFile(stream).quantization.values()
    return np.array([luma_table, chroma_table, chroma_table])[..., None]
