"""Data set validation for all commands. `inspect` returns the problems, and the others log or raise them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.dataset import Dataset
from reid.data.exclusion import count_scorable_crops
from reid.data.file_checks import FileScan, scan_files
from reid.data.images import check_decodable
from reid.data.labels import find_label_errors
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.logger import logger

MIN_IMAGES_PER_CAMERA = 8


@dataclass(frozen=True)
class Problems:
    """The messages that validation produces, by severity."""

    errors: list[str]  # fatal for a command that uses the affected rows
    warnings: list[str]


def find_problems(dataset: Dataset, *, decode_all: bool = False) -> Problems:
    """Return the problems in the labels and files of `dataset`.

    Unless `decode_all` is true, only the files that may be truncated or unsupported are decoded.
    """
    crops = dataset.crops
    scan = scan_files(crops.paths.tolist())
    errors = [*find_label_errors(crops), *_find_conflicting_rows(crops)]
    try:
        check_decodable(crops.paths.tolist() if decode_all else scan.suspect_paths)
    except ReidError as error:
        errors.append(str(error))
    warnings = [
        *dataset.warnings,
        *_find_split_warnings(crops),
        *_find_camera_warnings(crops),
        *_find_content_warnings(crops, scan),
    ]
    return Problems(errors, warnings)


def validate_dataset(dataset: Dataset, used_crops: CropTable | None = None) -> None:
    """Log how `dataset` was read and all of its problems. Raise ReidError if an error affects `used_crops`.

    `used_crops` are the rows and labels that the command depends on; by default, all of them.
    """
    logger.info(f"{dataset.location}: {dataset.describe()}")
    problems = find_problems(dataset)
    errors = problems.errors
    if errors and used_crops is not None:
        errors = find_problems(Dataset(dataset.location, used_crops)).errors
    if errors:
        raise ReidError(f"{dataset.location}: {errors[0]}", *errors[1:])
    for problem in problems.errors + problems.warnings:
        logger.info(f"Note on {dataset.location}: {problem}")


def _find_conflicting_rows(crops: CropTable) -> list[str]:
    """Return errors for the files that `crops` lists with conflicting labels, or twice in one split."""
    if len(set(crops.paths)) == len(crops):
        return []
    errors = []
    for label_plural, column in (("identities", crops.ids), ("cameras", crops.cameras)):
        label_counts = Counter(path for path, label in set(zip(crops.paths, column, strict=True)) if label)
        if paths := sorted(path for path, count in label_counts.items() if count > 1):
            errors.append(f"{len(paths)} files are given two {label_plural}. Keep one: {format_truncated_list(paths)}.")
    row_counts = Counter(zip(crops.paths, crops.splits, strict=True))
    if not errors and (paths := sorted(path for (path, _), count in row_counts.items() if count > 1)):
        errors.append(
            f"{len(paths)} files are listed twice in one split. List each once: {format_truncated_list(paths)}."
        )
    return errors


def _find_split_warnings(crops: CropTable) -> list[str]:
    """Return warnings for identities in both train and test, and for queries that cannot be scored."""
    warnings = []
    is_train = crops.splits == "train"
    query_count = int(crops.query_mask.sum())
    if overlapping_ids := sorted(set(crops.ids[is_train]) & set(crops.ids[~is_train]) - {""}):
        warnings.append(
            f"{len(overlapping_ids)} identities are in both train and test, which inflates the scores. "
            f"Keep each on one side: {format_truncated_list(overlapping_ids)}."
        )
    if bool(query_count) != crops.gallery_mask.any():
        warnings.append("Scoring needs both a query and a gallery, and one is empty. `reid split` makes both.")
    elif query_count and not crops.has_test_labels:
        warnings.append("The query or the gallery has no identities, so nothing can be scored.")
    elif query_count:
        try:
            if skipped_count := query_count - count_scorable_crops(crops):
                warnings.append(f"{skipped_count} queries have no match in another camera and are skipped.")
        except ReidError as error:
            warnings.append(str(error))
    return warnings


def _find_camera_warnings(crops: CropTable) -> list[str]:
    """Return warnings for crops without a camera, and for cameras with too few training images."""
    warnings = []
    is_train = crops.splits == "train"
    train_counts, test_counts = Counter(crops.cameras[is_train]), Counter(crops.cameras[~is_train])
    if (unnamed_count := train_counts.pop("", 0)) and train_counts:
        warnings.append(f"{unnamed_count} training images have no camera name. Name them, or they count as one camera.")
    if (unnamed_count := test_counts.pop("", 0)) and test_counts:
        warnings.append(f"{unnamed_count} test images have no camera name, so their same-camera matches count.")
    if rare_cameras := sorted(name for name, count in train_counts.items() if count < MIN_IMAGES_PER_CAMERA):
        warnings.append(
            f"{len(rare_cameras)} cameras have fewer than {MIN_IMAGES_PER_CAMERA} training images, too few for camera "
            f"statistics. In adaptation they count as unnamed: {format_truncated_list(rare_cameras)}."
        )
    return warnings


def _find_content_warnings(crops: CropTable, scan: FileScan) -> list[str]:
    """Return warnings for the duplicates in `scan` that cross identities or splits, and for uncropped frames."""
    path_pairs_by_message = defaultdict(list)
    for rows in scan.duplicate_groups:
        paths = list(dict.fromkeys(crops.paths[rows]))
        if len(paths) > 1 and len(set(crops.ids[rows]) - {""}) > 1:
            path_pairs_by_message["are stored under two identities. Keep one for each"].append(" = ".join(paths[:2]))
        if 0 < np.count_nonzero(crops.splits[rows] == "train") < len(rows):
            path_pairs_by_message["are in both train and test. Keep each on one side"].append(" = ".join(paths[:2]))
    warnings = [
        f"{len(path_pairs)} images {message}: {format_truncated_list(path_pairs, 5)}."
        for message, path_pairs in path_pairs_by_message.items()
    ]
    if scan.frame_paths:
        warnings.append(
            "Some images have the size of whole video frames. Each image must be the crop of one person: "
            f"{format_truncated_list(scan.frame_paths, 3)}."
        )
    return warnings


def clear_rare_cameras(crops: CropTable) -> CropTable:
    """Return `crops` with the cameras that have fewer than MIN_IMAGES_PER_CAMERA images set to blank.

    The mean feature of such a camera would describe a person rather than the camera.
    """
    counts = Counter(crops.cameras)
    return crops.with_columns(cameras=[name if counts[name] >= MIN_IMAGES_PER_CAMERA else "" for name in crops.cameras])
