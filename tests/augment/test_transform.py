import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from reid import Policy, PolicyTransform, Step, SubPolicy


def test_policy_transform_composes_with_torchvision_transforms(rng):
    pixels = rng.integers(256, size=(20, 9, 3), dtype=np.uint8)
    invert_transform = PolicyTransform(Policy((SubPolicy((Step("Invert", 1, 0),)),)))
    for transform_sequence in (
        [invert_transform, transforms.PILToTensor()],
        [transforms.PILToTensor(), invert_transform],
    ):
        np.testing.assert_array_equal(
            transforms.Compose(transform_sequence)(Image.fromarray(pixels)).permute(1, 2, 0), 255 - pixels
        )


def test_policy_transform_is_deterministic_per_torch_seed():
    colour_transform = PolicyTransform("colour")
    images, views = torch.rand(8, 3, 20, 9), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        views.append(colour_transform(images))
    assert torch.equal(views[0], views[1])
    assert not torch.equal(views[0], views[2])
