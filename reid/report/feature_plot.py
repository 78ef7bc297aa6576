"""A 2-D plot of the target's features, coloured by camera."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from reid.report.drawing import create_figure, encode_png, escape_label
from reid.utils.text import sort_naturally

MAX_LEGEND_CAMERA_COUNT = 10  # matplotlib's colours repeat after this many


def project_features(features: Tensor) -> np.ndarray:
    """Return the coordinates (N, 2) of `features` (N, D) on their first two principal components."""
    centred_features = features - features.mean(0)
    variances, directions = torch.linalg.eigh(centred_features @ centred_features.T)  # in ascending order
    return (directions[:, [-1, -2]] * variances[[-1, -2]].clamp(min=0).sqrt()).numpy()


def draw_features_chart(
    features_by_title: Mapping[str, Tensor], cameras: np.ndarray, camera_names: Sequence[str]
) -> bytes:
    """Return a PNG with a scatter plot of each of `features_by_title` (N, D). `cameras` (N,) index `camera_names`."""
    figure = create_figure(8.6, 3.6)
    panels = figure.subplots(1, len(features_by_title), squeeze=False)[0]
    unique_cameras = [camera_names.index(name) for name in sort_naturally(camera_names)]
    for axes, (title, features) in zip(panels, features_by_title.items(), strict=True):
        points = project_features(features.cpu())
        handles = [axes.scatter(*points[cameras == camera].T, s=9, linewidths=0) for camera in unique_cameras]
        axes.set(title=title, xticks=[], yticks=[])
    if len(unique_cameras) <= MAX_LEGEND_CAMERA_COUNT:
        labels = [escape_label(camera_names[camera] or "(unnamed)") for camera in unique_cameras]
        figure.legend(handles, labels, title="Camera", loc="outside right center", frameon=False, markerscale=2)
    return encode_png(figure)
