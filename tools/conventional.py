"""The baseline of tools/benchmark.py: per-image Pillow transforms, an eager float32 model and a full sort."""

import math
import os
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageChops, ImageFilter, ImageOps
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional as T

from reid.augment.background import make_background_mask
from reid.augment.policy import Policy
from reid.evaluation.ranking import FeatureSet
from reid.losses.circle import pair_circle_loss
from reid.models.network import Network

BILINEAR, GREY = T.InterpolationMode.BILINEAR, 128
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _apply_colour_cast(image: Image.Image, magnitude: float) -> Image.Image:
    gains = 1 + 0.3 * magnitude * np.random.default_rng().uniform(-1, 1, (3, 1))
    lookup_tables = (gains * np.arange(256)).clip(max=255).astype(int)
    return image.point(lookup_tables.ravel().tolist())


def _apply_gain(image: Image.Image, gain: float, offset: float = 0) -> Image.Image:
    """Return `image` with each level multiplied by `gain`, plus `offset`."""
    lookup_table = (gain * np.arange(256) + offset).clip(max=255).astype(int).tolist()
    return image.point(3 * lookup_table)


def _apply_haze(image: Image.Image, magnitude: float) -> Image.Image:
    opacity = 0.6 * abs(magnitude) * random.random()
    return _apply_gain(image, 1 - opacity, 0.7 * 255 * opacity)


def _reduce_resolution(image: Image.Image, magnitude: float) -> Image.Image:
    reduced_size = [round(length / (1 + 3 * abs(magnitude))) for length in image.size]
    return image.resize(reduced_size, Image.Resampling.BOX).resize(image.size, Image.Resampling.BILINEAR)


def _add_gaussian_noise(image: Image.Image, magnitude: float) -> Image.Image:
    noise = 25.5 * magnitude * torch.randn(image.height, image.width, 3).numpy()
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


@cache
def _make_pillow_background_mask(size: tuple[int, int]) -> Image.Image:
    return T.to_pil_image(make_background_mask(torch.empty(1, 1, *size[::-1])))


def _replace_background(image: Image.Image, magnitude: float) -> Image.Image:
    """Return `image` with a transformed copy of itself as background, which saves the baseline a second image."""
    background = ImageChops.offset(ImageOps.flip(image), image.width // 2, 0)
    background = _apply_gain(background, 2 ** random.uniform(-0.8, 1.2))
    opacity_table = (abs(magnitude) * np.arange(256)).astype(int).tolist()
    mask = _make_pillow_background_mask(image.size).point(opacity_table)
    return Image.composite(background, image, mask)


def _warp_image(
    image: Image.Image, scale_x: float = 1, scale_y: float = 1, tilt: Sequence[float] = (0, 0)
) -> Image.Image:
    """Return `image` resampled with `scale_x` and `scale_y` about its centre, and the perspective `tilt` (x, y)."""
    affine_matrix = scale_x, 0, (1 - scale_x) * image.width / 2, 0, scale_y, (1 - scale_y) * image.height / 2
    method = Image.Transform.PERSPECTIVE if any(tilt) else Image.Transform.AFFINE
    coefficients = (*affine_matrix, *np.divide(tilt, image.size))
    return image.transform(image.size, method, coefficients, Image.Resampling.BILINEAR, fillcolor=(GREY,) * 3)


def _apply_shear_x(image: Image.Image, magnitude: float) -> Image.Image:
    shear_degrees = math.degrees(math.atan(0.3 * magnitude))
    return T.affine(image, 0, [0, 0], 1, [shear_degrees, 0], BILINEAR, GREY)


def _apply_zoom(image: Image.Image, magnitude: float) -> Image.Image:
    scale = 1.4 ** (magnitude * random.random())
    return _warp_image(image, scale, scale)


def _apply_stretch(image: Image.Image, magnitude: float) -> Image.Image:
    scale = 1.25 ** (magnitude * random.random())
    return _warp_image(image, scale, 1 / scale)


def _apply_perspective(image: Image.Image, magnitude: float) -> Image.Image:
    return _warp_image(image, tilt=[0.4 * magnitude * random.uniform(-1, 1) for _ in range(2)])


# Pillow versions of the operations in the benchmarked policies. Each takes the magnitude with a random sign.
OPERATIONS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "ShearX": _apply_shear_x,
    "Rotate": lambda image, magnitude: T.rotate(image, 30 * magnitude, BILINEAR, fill=GREY),
    "AutoContrast": lambda image, magnitude: T.autocontrast(image),
    "Invert": lambda image, magnitude: T.invert(image),
    "Equalize": lambda image, magnitude: T.equalize(image),
    "Solarize": lambda image, magnitude: T.solarize(image, 256 * (1 - abs(magnitude))),
    "Posterize": lambda image, magnitude: T.posterize(image, 8 - round(4 * abs(magnitude))),
    "Contrast": lambda image, magnitude: T.adjust_contrast(image, 1 + 0.9 * magnitude),
    "Color": lambda image, magnitude: T.adjust_saturation(image, 1 + 0.9 * magnitude),
    "Brightness": lambda image, magnitude: T.adjust_brightness(image, 1 + 0.9 * magnitude),
    "Sharpness": lambda image, magnitude: T.adjust_sharpness(image, 1 + 0.9 * magnitude),
    "ColorCast": _apply_colour_cast,
    "Blur": lambda image, magnitude: image.filter(ImageFilter.GaussianBlur(abs(magnitude) * image.height / 64)),
    "Exposure": lambda image, magnitude: _apply_gain(image, 2.5 ** (magnitude * random.random())),
    "Darken": lambda image, magnitude: _apply_gain(image, 4 ** -(abs(magnitude) * random.random())),
    "Brighten": lambda image, magnitude: _apply_gain(image, 2.5 ** (abs(magnitude) * random.random())),
    "Haze": _apply_haze,
    "LowResolution": _reduce_resolution,
    "GaussianNoise": _add_gaussian_noise,
    "Background": _replace_background,
    "Zoom": _apply_zoom,
    "Stretch": _apply_stretch,
    "Perspective": _apply_perspective,
}


class ImageDataset(Dataset):
    """Normalised tensors of `images`, augmented by `policy`. With `size`, `images` are paths to decode and resize."""

    def __init__(self, images: Sequence[Path | Image.Image], size: tuple[int, int] | None, policy: Policy) -> None:
        self.images, self.size, self.policy = images, size, policy

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Tensor:
        image = self.images[index]
        if self.size:
            image = T.resize(Image.open(image).convert("RGB"), self.size)
        steps = random.choice(self.policy.sub_policies).operations if self.policy.sub_policies else ()
        for step in steps:
            if random.random() < step.probability:
                magnitude = step.magnitude * (random.random() if step.varies else 1)
                image = OPERATIONS[step.name](image, random.choice((-1, 1)) * magnitude)
        return T.normalize(T.to_tensor(image), IMAGENET_MEAN, IMAGENET_STD)


def to_pillow(pixels: np.ndarray, image_count: int) -> list[Image.Image]:
    """Return `image_count` Pillow images, cycling through `pixels` (N, H, W, 3)."""
    images = [Image.fromarray(image_pixels) for image_pixels in pixels]
    return [images[index % len(images)] for index in range(image_count)]


def make_data_loader(
    images: Sequence, size: tuple[int, int] | None, batch_size: int, policy: Policy | None = None
) -> DataLoader:
    """Return a DataLoader over `images` with one worker per core, up to 8.

    One epoch is run first, so that the start of the workers is not timed.
    """
    dataset = ImageDataset(images, size, policy or Policy())
    batches = DataLoader(dataset, batch_size, num_workers=min(8, os.cpu_count() or 1), persistent_workers=True)
    consume_batches(batches)
    return batches


def consume_batches(batches: Iterable[Tensor]) -> None:
    """Iterate over `batches` and discard them."""
    for _ in batches:
        pass


def _disable_optimizations(network: Network) -> Network:
    """Return `network`, changed in place to the usual precision, channels-first and normalised inputs."""
    network.bf16, network.normalize_images = False, lambda images: images
    network._make_autocast = partial(_make_autocast, network)
    return network.to(memory_format=torch.contiguous_format)


def _make_autocast(network: Network) -> torch.autocast:
    """Return the usual mixed precision: float16 on a GPU, and none on a CPU."""
    return torch.autocast(network.device.type, torch.float16, enabled=network.device.type == "cuda")


def make_embedding_workload(network: Network, batches: DataLoader) -> Callable[[], object]:
    """Return a function that embeds all `batches` with `network`, after one warm-up batch."""
    network = _disable_optimizations(network).eval().requires_grad_(False)
    network(next(iter(batches)).to(network.device))
    return lambda: torch.cat([network(images.to(network.device)) for images in batches])


def make_training_workload(network: Network, batches: DataLoader, warmup_step_count: int) -> Callable[[], None]:
    """Train `network` on `warmup_step_count` of `batches`, and return a function that trains it on the rest."""
    network = _disable_optimizations(network).train()
    labels = torch.arange(batches.batch_size, device=network.device) // 4
    classifier = torch.nn.Linear(network.feature_dim, 64, bias=False, device=network.device)
    optimizer = torch.optim.Adam([*network.parameters(), *classifier.parameters()])
    scaler = torch.GradScaler(network.device.type, enabled=network.device.type == "cuda")
    batch_iterator = iter(batches)

    def run_steps(step_batches: Iterable[Tensor] = batch_iterator) -> None:
        for images in step_batches:
            features = network(images.to(network.device))
            optimizer.zero_grad()
            loss = F.cross_entropy(classifier(features), labels) + pair_circle_loss(features, labels, 0.25, 64)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    run_steps(islice(batch_iterator, warmup_step_count))
    return run_steps


def compute_mean_average_precision(query: FeatureSet, gallery: FeatureSet) -> float:
    """Return the mAP of `query` against `gallery` in percent, by a full sort and a loop over the queries."""
    rankings = np.argsort(-query.features @ gallery.features.T, axis=1)
    average_precisions = []
    for ranking, identity, camera in zip(rankings, query.ids, query.cameras, strict=True):
        is_match = gallery.ids[ranking] == identity
        is_excluded = is_match & (gallery.cameras[ranking] == camera)
        match_ranks = 1 + np.flatnonzero(is_match[~is_excluded])
        if len(match_ranks):
            average_precisions.append(np.mean(np.arange(1, len(match_ranks) + 1) / match_ranks))
    return 100 * float(np.mean(average_precisions))
