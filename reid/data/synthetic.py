"""Synthetic pedestrians in two camera networks that differ in illumination, colour, blur, background and viewpoint."""

import colorsys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from reid.data.readers.market import SPLIT_DIRECTORIES
from reid.runtime.seeds import make_rng
from reid.utils.files import write_with
from reid.utils.progress import show_progress

Colour = tuple[int, ...]
HEIGHT, WIDTH = 128, 64
HIP_Y, KNEE_Y, ANKLE_Y = 66, 92, 118
SKIN_COLOURS = ((240, 200, 170), (205, 155, 115), (150, 100, 70), (95, 65, 45))
HAIR_COLOURS = ((25, 20, 20), (90, 55, 30), (200, 170, 90), (170, 170, 170))


@dataclass(frozen=True)
class Camera:
    """The background, colour response, optics and viewpoint of one synthetic camera."""

    wall_colour: Colour
    floor_colour: Colour
    channel_gains: tuple[float, float, float]
    haze: float  # opacity of a light grey overlay
    blur: float  # Gaussian sigma in pixels
    zoom: float
    shear: float


SOURCE_CAMERAS = (
    Camera((170, 170, 165), (120, 120, 120), (1.0, 1.0, 1.0), haze=0.0, blur=0.0, zoom=1.0, shear=0.0),
    Camera((140, 145, 155), (160, 150, 140), (0.95, 0.93, 0.9), haze=0.0, blur=0.3, zoom=0.96, shear=0.03),
    Camera((185, 175, 160), (100, 105, 110), (1.0, 1.03, 1.06), haze=0.03, blur=0.0, zoom=1.02, shear=-0.03),
)
TARGET_CAMERAS = (
    Camera((90, 135, 80), (150, 130, 95), (1.05, 0.9, 0.72), haze=0.05, blur=1.0, zoom=0.92, shear=0.08),
    Camera((80, 95, 140), (85, 85, 95), (0.58, 0.64, 0.8), haze=0.0, blur=1.6, zoom=1.0, shear=-0.08),
    Camera((165, 100, 85), (175, 175, 170), (0.95, 1.05, 0.95), haze=0.22, blur=0.6, zoom=0.86, shear=0.0),
    Camera((200, 195, 150), (95, 120, 100), (0.8, 0.72, 0.76), haze=0.1, blur=1.3, zoom=1.05, shear=-0.04),
)


@dataclass(frozen=True)
class Person:
    """The appearance of one identity. Lengths are in pixels."""

    shirt_colour: Colour
    pattern_colour: Colour
    trouser_colour: Colour
    shoe_colour: Colour
    bag_colour: Colour | None  # None for no bag
    skin_colour: Colour
    hair_colour: Colour
    pattern_index: int  # plain, horizontal stripes, a vertical stripe, or a chest panel
    torso_half_width: float
    trouser_hem_y: int


def generate_domain(
    directory: Path,
    cameras: tuple[Camera, ...],
    train_identity_count: int,
    test_identity_count: int,
    images_per_camera: int,
    seed: int,
) -> Path:
    """Write a data set in the Market-1501 layout to `directory`, and return `directory`.

    Each identity has `images_per_camera` images in each of `cameras`. For a test identity, the first of them is a query
    and the others are in the gallery. The images depend on `seed` and on `directory.name`. Existing files are kept.
    """
    identities = range(1, train_identity_count + test_identity_count + 1)
    for identity in show_progress(identities, f"Drawing the {directory.name}"):
        rng = make_rng(seed, f"people of {directory.name}", identity)
        person = sample_person(rng)
        for camera_number, camera in enumerate(cameras, 1):
            for image_index in range(images_per_camera):
                test_split = "query" if image_index == 0 else "gallery"
                split = "train" if identity <= train_identity_count else test_split
                file_name = f"{identity:04d}_c{camera_number}s1_{image_index:06d}_00.jpg"
                path = directory / SPLIT_DIRECTORIES[split] / file_name
                image = _render_crop(person, camera, rng)  # even if the file exists, to advance `rng`
                if not path.exists():
                    write_with(path, partial(image.save, format="JPEG", quality=90))
    return directory


def _sample_clothing_colour(rng: np.random.Generator) -> Colour:
    """Return a random 8-bit RGB colour."""
    hue, saturation, value = rng.uniform((0, 0.1, 0.25), (1, 0.95, 0.95))
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))


def sample_person(rng: np.random.Generator) -> Person:
    """Return a random appearance."""
    return Person(
        shirt_colour=_sample_clothing_colour(rng),
        pattern_colour=_sample_clothing_colour(rng),
        trouser_colour=_sample_clothing_colour(rng),
        shoe_colour=_sample_clothing_colour(rng),
        bag_colour=_sample_clothing_colour(rng) if rng.random() < 0.4 else None,
        skin_colour=SKIN_COLOURS[rng.integers(len(SKIN_COLOURS))],
        hair_colour=HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))],
        pattern_index=int(rng.integers(4)),
        torso_half_width=rng.uniform(11, 16),
        trouser_hem_y=(KNEE_Y, ANKLE_Y, ANKLE_Y)[rng.integers(3)],
    )


def render_person(person: Person, rng: np.random.Generator) -> Image.Image:
    """Return an RGBA image of `person` in a random pose, on a transparent background."""
    layer = Image.new("RGBA", (WIDTH, HEIGHT))
    canvas = ImageDraw.Draw(layer)
    centre_x = WIDTH / 2
    half_width = person.torso_half_width * rng.uniform(0.85, 1.05)
    foot_offset = rng.uniform(0, 7)

    # Limbs: left, then right.
    for direction in (-1, 1):
        hip_x = centre_x + direction * half_width / 2
        foot_x = centre_x + direction * (half_width / 2 + foot_offset)
        hem_x = hip_x + (foot_x - hip_x) * (person.trouser_hem_y - HIP_Y) / (ANKLE_Y - HIP_Y)
        canvas.line([(hip_x, HIP_Y), (foot_x, ANKLE_Y)], person.skin_colour, 8)
        canvas.line([(hip_x, HIP_Y), (hem_x, person.trouser_hem_y)], person.trouser_colour, 12)
        canvas.ellipse((foot_x - 6, 116, foot_x + 6, 124), person.shoe_colour)
        shoulder_x = centre_x + direction * half_width
        hand_x = centre_x + direction * (half_width + rng.uniform(1, 7))
        canvas.line([(shoulder_x, 28), (hand_x, 64)], person.shirt_colour, 6)

    # Torso. A pattern is a list of boxes (left, top, right, bottom), with x relative to `centre_x`.
    canvas.rounded_rectangle((centre_x - half_width, 24, centre_x + half_width, 70), 4, person.shirt_colour)
    horizontal_stripes = [(-half_width, top, half_width, top + 5) for top in (32, 44, 56)]
    vertical_stripe = [(-4, 25, 4, 70)]
    chest_panel = [(-half_width, 26, half_width, 42)]
    pattern_boxes = ([], horizontal_stripes, vertical_stripe, chest_panel)[person.pattern_index]
    for left, top, right, bottom in pattern_boxes:
        canvas.rectangle((centre_x + left, top, centre_x + right, bottom), person.pattern_colour)

    # Head and bag.
    canvas.ellipse((centre_x - 8, 4, centre_x + 8, 25), person.skin_colour)
    canvas.pieslice((centre_x - 9, 2, centre_x + 9, 25), 180, 360, person.hair_colour)
    if person.bag_colour:
        bag_x = centre_x + rng.choice((-1, 1)) * (half_width + 2)
        canvas.rectangle((bag_x - 6, 56, bag_x + 6, 76), person.bag_colour)
    return layer


def _render_background(camera: Camera, rng: np.random.Generator) -> Image.Image:
    """Return an RGB image of the wall and floor of `camera`, with three random rectangles as clutter."""
    background = Image.new("RGB", (WIDTH, HEIGHT), camera.wall_colour)
    canvas = ImageDraw.Draw(background)
    canvas.rectangle((0, rng.uniform(55, 95), WIDTH, HEIGHT), camera.floor_colour)
    for left, top, width, height in rng.uniform((-10, -10, 5, 10), (WIDTH, 90, 25, 50), (3, 4)):
        clutter_colour = tuple(int(channel + rng.uniform(-45, 45)) for channel in camera.wall_colour)
        canvas.rectangle((left, top, left + width, top + height), clutter_colour)
    return background


def _render_crop(person: Person, camera: Camera, rng: np.random.Generator) -> Image.Image:
    """Return one random RGB crop of `person` as captured by `camera`."""
    scene = _render_background(camera, rng)

    # Viewpoint: an affine transform about the image centre, with jitter.
    scale = rng.uniform(0.95, 1.05) / camera.zoom
    shear = camera.shear + rng.uniform(-0.03, 0.03)
    offset_x = (WIDTH * (1 - scale) - shear * HEIGHT) / 2 + rng.uniform(-4, 4)
    offset_y = HEIGHT * (1 - scale) / 2 + rng.uniform(-4, 4)
    affine_matrix = (scale, shear, offset_x, 0, scale, offset_y)
    foreground = render_person(person, rng).transform(
        scene.size, Image.Transform.AFFINE, affine_matrix, Image.Resampling.BILINEAR
    )
    scene.paste(foreground, mask=foreground)

    # Optics and sensor: blur, colour cast, exposure, haze and noise.
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(camera.blur))) * np.array(camera.channel_gains)
    exposure_gain = rng.uniform(0.9, 1.1)
    pixels = (1 - camera.haze) * pixels * exposure_gain + camera.haze * 200
    pixels += rng.normal(0, 4, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
