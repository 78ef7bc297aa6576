"""Cutting of a tracker's boxes from a frame in memory."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from reid.retrieval.inputs import to_builtin
from reid.utils.errors import ReidError, format_truncated_list, format_value

type ChannelOrder = Literal["bgr", "rgb"]


def cut_boxes(frame: np.ndarray, boxes: ArrayLike, channel_order: ChannelOrder) -> list[np.ndarray]:
    """Return an RGB view of `frame` for each of `boxes`, which are rounded to pixels and clipped to the frame."""
    if channel_order not in ("bgr", "rgb"):
        raise ReidError(f"channel_order must be 'bgr', as in OpenCV, or 'rgb'; got {format_value(channel_order)}.")
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,)):
        description = f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else format_value(frame)
        raise ReidError(f"frame must be a uint8 array of shape (height, width, 3); got {description}.")
    height, width = frame.shape[:2]
    corners = _to_corner_array(boxes)
    clipped_corners = corners.round().clip(0, [width, height, width, height])
    is_valid = np.isfinite(corners).all(1) & (clipped_corners[:, 2:] > clipped_corners[:, :2]).all(1)
    if not is_valid.all():
        names = (f"box {index} {corners[index].round(2).tolist()}" for index in np.flatnonzero(~is_valid))
        raise ReidError(
            f"Empty within the frame of {width} x {height} pixels, or not finite: {format_truncated_list(names)}. "
            "A box is left, top, right, bottom, in pixels."
        )
    rgb_frame = frame[:, :, ::-1] if channel_order == "bgr" else frame
    return [rgb_frame[top:bottom, left:right] for left, top, right, bottom in clipped_corners.astype(int)]


def _to_corner_array(boxes: ArrayLike) -> np.ndarray:
    """Return `boxes` as a float array (N, 4). Raise ReidError for any other shape."""
    requirement = "boxes must have shape (N, 4), with the columns left, top, right and bottom"
    try:
        corners = np.array(to_builtin(boxes), dtype=float)
    except (TypeError, ValueError):
        raise ReidError(f"{requirement}; got {format_value(boxes)}.") from None
    if corners.shape != (0,) and corners.shape[1:] != (4,):
        raise ReidError(f"{requirement}; got shape {corners.shape}.")
    return corners.reshape(-1, 4)
