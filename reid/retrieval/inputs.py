"""Normalisation of the images, paths and labels that callers pass as one value or as many."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reid.data.pixels import ImageInput, is_single_image
from reid.utils.errors import ReidError, format_value

type Label = str | int | None
type Labels = Label | Iterable[Label]


def to_image_list(images: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """Return `images`, which is one image, a batch or an iterable of images, as a list of single images."""
    return [images] if is_single_image(images) else list(images)  # type: ignore[list-item, arg-type]


def to_label_list(labels: Labels, image_count: int, parameter_name: str) -> list[str]:
    """Return `image_count` text labels from `labels`, which is one label per image or a single label for all.

    None becomes "", the unknown label. Error messages name the argument as `parameter_name`.
    """
    values = to_builtin(labels)
    if isinstance(values, set | frozenset | dict):
        raise ReidError(f"{parameter_name} must be in the order of the images; got a {type(values).__name__}.")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values] * image_count
    values = [to_builtin(value) for value in values]
    if len(values) != image_count:
        raise ReidError(f"{parameter_name} must have one value per image; got {len(values)} for {image_count} images.")
    for value in values:
        if isinstance(value, bool) or not isinstance(value, str | int | None):
            raise ReidError(f"{parameter_name} must contain strings, integers or None; got {format_value(value)}.")
    return ["" if value is None else str(value).strip() for value in values]


def to_builtin(value: Any) -> Any:
    """Return a NumPy or torch `value` as a Python scalar or list, and any other value unchanged."""
    return value.tolist() if hasattr(value, "tolist") else value


def to_stored_path(path: Path) -> str:
    """Return `path` as an index stores it: absolute, with symbolic links resolved in the directory part only."""
    return str(path.absolute().parent.resolve() / path.name)
