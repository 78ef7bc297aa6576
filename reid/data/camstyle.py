"""CamStyle data (Zhong et al. 2018): each training image translated by a GAN to the style of each other camera."""

import re
from pathlib import Path

from reid.data.ordering import OrderedCrops
from reid.data.readers.listing import list_image_files
from reid.utils.errors import ReidError, format_truncated_list

CAMSTYLE_DIRECTORY = "bounding_box_train_camstyle"
STYLED_FILE_STEM = re.compile(r"(?P<stem>.+)_fake_(?:\d+to)?(?P<camera>\d+)")


def find_styled_images(location: Path, crops: OrderedCrops) -> list[str] | None:
    """Return the path of each of `crops` in each camera's style, or None if `location` has no CamStyle directory.

    Image i in the style of camera c is at index `i * camera_count + c`. For its original camera, that is the original
    file. Raise ReidError if a styled image is missing.
    """
    directory = _find_camstyle_directory(location, crops)
    if directory is None:
        return None
    path_by_stem_and_camera = _index_styled_images(directory)
    styled_paths, missing_descriptions = [], []
    for original_path, original_camera in zip(crops.table.paths, crops.cameras, strict=True):
        stem = Path(original_path).stem
        for camera, camera_name in enumerate(crops.camera_names):
            if camera == original_camera:
                styled_paths.append(original_path)
            elif styled_path := path_by_stem_and_camera.get((stem, camera_name.lstrip("0"))):
                styled_paths.append(styled_path)
            else:
                missing_descriptions.append(f"{stem} in the style of camera {camera_name}")
    if missing_descriptions:
        expected_count = len(crops.table) * (len(crops.camera_names) - 1)
        raise ReidError(
            f"{directory} is missing {len(missing_descriptions)} of {expected_count} images: "
            f"{format_truncated_list(sorted(missing_descriptions), 5)}. Add them, or set adapt.paper.style to features."
        )
    return styled_paths


def _find_camstyle_directory(location: Path, crops: OrderedCrops) -> Path | None:
    """Return the CamStyle directory of the data set or manifest at `location`, or None if there is none."""
    directory = (location if location.is_dir() else location.parent) / CAMSTYLE_DIRECTORY
    if not directory.is_dir() and location.is_dir():  # the data set may be inside wrapper directories
        directory = Path(crops.table.paths[0]).parent.parent / CAMSTYLE_DIRECTORY
        if not directory.is_relative_to(location.resolve()):
            return None
    return directory if directory.is_dir() else None


def _index_styled_images(directory: Path) -> dict[tuple[str, str], str]:
    """Return the image paths in `directory` by (original file stem, camera number without leading zeros)."""
    path_by_stem_and_camera = {}
    for file in list_image_files(directory):
        if not file.skip_reason and (match := STYLED_FILE_STEM.fullmatch(Path(file.path).stem)):
            path_by_stem_and_camera[match["stem"], match["camera"].lstrip("0")] = file.path
    return path_by_stem_and_camera
