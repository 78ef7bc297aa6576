"""The summary of a data set that `reid inspect` prints."""

from collections import Counter
from typing import TypedDict

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.dataset import Dataset
from reid.data.validation import find_problems
from reid.utils.text import sort_naturally


class SplitCounts(TypedDict):
    """The numbers of images, distinct identities and distinct cameras in one split."""

    images: int
    identities: int
    cameras: int


class SplitHistograms(TypedDict):
    """The histograms of one split. The bins of the last two are "1", "2-3", "4-7" and so on."""

    images_by_camera: dict[str, int]
    identities_by_images: dict[str, int]
    identities_by_cameras: dict[str, int]


class DatasetSummary(TypedDict):
    """The result of `inspect` and `split`, which is also their JSON output; see docs/formats.md."""

    train: SplitCounts
    query: SplitCounts
    gallery: SplitCounts  # includes the split `test`
    histograms: dict[str, SplitHistograms]  # by split name, for the non-empty splits
    tracks: int  # the number of distinct (camera, track) pairs
    time_range: list[float] | None  # [first, last] in seconds, or None if no crop has a time
    description: str  # one line on how the data was read
    skipped: dict[str, int]  # image counts by skip reason
    problems: list[str]  # errors first, then warnings


def inspect_dataset(dataset: Dataset, decode_all: bool = False) -> DatasetSummary:
    """Return the summary of `dataset`. With `decode_all`, every image is decoded in the search for problems."""
    crops = dataset.crops
    problems = find_problems(dataset, decode_all=decode_all)
    crops_by_split = {
        "train": crops.select_splits("train"),
        "query": crops.select_splits("query"),
        "gallery": crops.select_splits("gallery", "test"),
    }
    tracks = {(camera, track) for camera, track in zip(crops.cameras, crops.tracks, strict=True) if track}
    known_times = crops.times[~np.isnan(crops.times)]
    return DatasetSummary(
        train=_count_labels(crops_by_split["train"]),
        query=_count_labels(crops_by_split["query"]),
        gallery=_count_labels(crops_by_split["gallery"]),
        histograms={
            name: _make_histograms(split_crops) for name, split_crops in crops_by_split.items() if len(split_crops)
        },
        tracks=len(tracks),
        time_range=[float(known_times.min()), float(known_times.max())] if len(known_times) else None,
        description=dataset.describe(),
        skipped={reason: len(paths) for reason, paths in dataset.skipped.items()},
        problems=problems.errors + problems.warnings,
    )


def _count_labels(crops: CropTable) -> SplitCounts:
    """Return the counts of `crops`. Blank labels are not counted."""
    return SplitCounts(images=len(crops), identities=len(set(crops.ids) - {""}), cameras=len(set(crops.cameras) - {""}))


def _make_histograms(crops: CropTable) -> SplitHistograms:
    """Return the histograms of `crops`. Blank labels are not counted."""
    image_count_by_camera = Counter(filter(None, crops.cameras))
    image_count_by_identity = Counter(filter(None, crops.ids))
    identity_camera_pairs = set(zip(crops.ids, crops.cameras, strict=True))
    camera_count_by_identity = Counter(identity for identity, camera in identity_camera_pairs if identity and camera)
    return SplitHistograms(
        images_by_camera={name: image_count_by_camera[name] for name in sort_naturally(set(image_count_by_camera))},
        identities_by_images=_bin_by_power_of_two(image_count_by_identity),
        identities_by_cameras=_bin_by_power_of_two(camera_count_by_identity),
    )


def _bin_by_power_of_two(counts: Counter[str]) -> dict[str, int]:
    """Return the number of keys of `counts` whose count is in each of the bins "1", "2-3", "4-7" and so on."""
    key_count_by_bit_length = Counter(count.bit_length() for count in counts.values())
    histogram = {}
    for bit_length, key_count in sorted(key_count_by_bit_length.items()):
        min_count, max_count = 2 ** (bit_length - 1), 2**bit_length - 1
        bin_name = str(min_count) if min_count == max_count else f"{min_count}-{max_count}"
        histogram[bin_name] = key_count
    return histogram
