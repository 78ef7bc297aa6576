import numpy as np
import pytest
import torch

from reid import Model, ReidError
from reid.retrieval.boxes import cut_boxes

FRAME = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


def test_cut_boxes_matches_pixel_selection(rng):
    for left, top, width, height in rng.uniform([-20, -20, 22, 22], [58, 38, 50, 50], (50, 4)):
        rows = [row for row in range(40) if round(top) <= row < round(top + height)]
        columns = [column for column in range(60) if round(left) <= column < round(left + width)]
        (crop,) = cut_boxes(FRAME, [[left, top, left + width, top + height]], "rgb")
        np.testing.assert_array_equal(crop, FRAME[np.ix_(rows, columns)])


def test_embed_boxes_gives_features_of_crops_in_either_channel_order(model_path):
    model, boxes = Model(model_path), [[2, 3, 20, 35], [50, -5, 70, 30]]
    expected = model.embed([FRAME[3:35, 2:20], FRAME[:30, 50:]])
    np.testing.assert_array_equal(model.embed_boxes(FRAME, boxes, channel_order="rgb"), expected)
    bgr_frame = FRAME[:, :, ::-1].copy()
    np.testing.assert_array_equal(model.embed_boxes(bgr_frame, torch.tensor(boxes), channel_order="bgr"), expected)
    for no_boxes in ([], np.empty((0, 4)), torch.empty(0, 4)):
        assert model.embed_boxes(FRAME, no_boxes, channel_order="bgr").shape == (0, 64)


@pytest.mark.parametrize(
    "box", [[5, 5, 5, 9], [9, 5, 5, 9], [60, 0, 70, 9], [0, -9, 9, 0], [0.1, 0.1, 0.4, 0.4], [0, 0, np.nan, 9]]
)
def test_cut_boxes_names_empty_box(box):
    with pytest.raises(ReidError, match=r"60 x 40 pixels, or not finite: box 1 \[[^\]]*\]\. "):
        cut_boxes(FRAME, [[0, 0, 9, 9], box], "bgr")


@pytest.mark.parametrize(
    ("frame", "boxes", "channel_order", "message"),
    [
        (None, [], "bgr", "uint8 array .* got None"),
        (FRAME / 255, [], "bgr", "got float64"),
        (FRAME[:, :, 0], [], "bgr", r"got uint8 \(40, 60\)"),
        (FRAME, [0, 0, 9, 9], "bgr", r"got shape \(4,\)"),
        (FRAME, [[0, 0, 9, 9, 0.9, 0]], "bgr", r"got shape \(1, 6\)"),
        (FRAME, [[0, 0, 9, 9], [0]], "bgr", r"shape \(N, 4\)"),
        (FRAME, [], "gbr", "channel_order must be"),
    ],
)
def test_cut_boxes_refuses_invalid_arguments(frame, boxes, channel_order, message):
    with pytest.raises(ReidError, match=message):
        cut_boxes(frame, boxes, channel_order)
