import numpy as np
import pytest
import torch
from PIL import Image

from reid import Model, ReidError, pipeline


def test_embed_gives_equal_features_for_each_input_type_and_batch_size(model_path, target):
    loaded_model, paths = Model(model_path), sorted((target / "bounding_box_train").iterdir())[:17]
    expected = loaded_model.embed(paths)
    assert expected.shape == (17, 64) and np.linalg.norm(expected, axis=1) == pytest.approx(1)
    images = [Image.open(path) for path in paths]
    for batch in (map(str, paths), images, np.stack(images), paths[:2], paths[:14]):
        features = loaded_model.embed(batch)
        np.testing.assert_allclose(features, expected[: len(features)], atol=1e-5)
    np.testing.assert_allclose(loaded_model.embed(np.asarray(images[3])), expected[3], atol=1e-5)
    with pytest.raises(ReidError, match="uint8 RGB"):
        loaded_model.embed(np.zeros((3, 32, 16)))


def test_embed_and_match_treat_tensors_as_their_files(model_path, target):
    loaded_model, paths = Model(model_path), sorted((target / "query").iterdir())[:3]
    expected, pixels = loaded_model.embed(paths), torch.from_numpy(np.stack([Image.open(path) for path in paths]))
    channels_first = pixels.permute(0, 3, 1, 2)
    for batch in (
        pixels,
        channels_first,
        channels_first / 255,
        list(channels_first.double().div(255).requires_grad_()),
        np.array(paths),
    ):
        np.testing.assert_allclose(loaded_model.embed(batch), expected, atol=1e-5)
    np.testing.assert_allclose(loaded_model.embed(channels_first[1]), expected[1], atol=1e-5)
    for query in (Image.open(paths[0]), pixels[0].numpy(), [channels_first[0]]):
        (result,) = pipeline.match(model_path, query, target / "query", top=1)
        assert (result["query"], result["matches"][0]["path"]) == ("crop 0", str(paths[0]))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((40, 20, 3), np.uint8)[5:5], "an empty crop"),
        (torch.zeros(3, 10, 0), "an empty crop"),
        (Image.new("RGB", (0, 5)), "an empty crop"),
        (None, "None, not a path"),
        (b"bytes", "bytes, not a path"),
        (torch.full((3, 8, 4), -1.2), r"floating-point values outside \[0, 1\]"),
        (torch.full((3, 8, 4), torch.nan), r"floating-point values outside \[0, 1\]"),
    ],
)
def test_embed_names_index_of_invalid_image(model_path, image, message):
    with pytest.raises(ReidError, match=f"crop 1: {message}"):
        Model(model_path).embed([np.zeros((8, 4, 3), np.uint8), image])
    with pytest.raises(ReidError, match=f"crop 0: {message}"):
        Model(model_path).embed(image)
