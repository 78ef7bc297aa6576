"""A run's data: validated first, and decoded when a stage needs it."""

import copy
import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import torch

from reid.config.sections import Config
from reid.data.camstyle import find_styled_images
from reid.data.crop_table import CropTable
from reid.data.dataset import Dataset
from reid.data.images import check_decodable
from reid.data.ordering import OrderedCrops, order_by_content
from reid.data.readers import read_dataset
from reid.data.store import ImageStore, LabelledStore, decode_pixels, find_grayscale_cameras
from reid.data.validation import clear_rare_cameras, validate_dataset
from reid.evaluation.benchmark import Benchmark
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import compute_digest
from reid.utils.logger import logger

MIN_TARGET_IMAGE_COUNT = 12


class DataLocations(TypedDict):
    sources: list[str]
    target: NotRequired[str]


class DataSummary(TypedDict):
    """Counts of the training data."""

    source_images: int
    source_identities: int
    target_images: int
    target_cameras: int


class Inputs:
    """Reads and validates a run's data. Training receives the target without file names or identities.

    `benchmarks` holds the query and gallery of the target or, without a target, of each source that has them. Its key
    is a suffix for result names: "" for the first, and "_N" for a further one from the Nth source. `tests` holds
    further test sets by name, and `benchmarks_by_name` holds both kinds.
    """

    def __init__(
        self,
        sources: Sequence[str | Path],
        target: str | Path | None,
        size: tuple[int, int],
        device: torch.device,
        run_directory: Path,
        *,
        source_pattern: str = "",
        source_layout: str = "",
        target_pattern: str = "",
        target_layout: str = "",
        is_scored: bool = True,
        camera_rule: bool = True,
        uses_styled_images: bool = False,
    ) -> None:
        self._size, self._device, self._run_directory = size, device, run_directory
        self._inputs_by_size = {size: self}  # shared with the copies that `with_size` makes
        self._source_crops = self._target_crops = self._styled_paths = None
        self.benchmarks: dict[str, Benchmark] = {}
        self.tests: dict[str, Benchmark] = {}
        self.benchmarks_by_name: dict[str, Benchmark] = {}
        self.fingerprints: dict[str, str] = {}
        datasets = [read_dataset(source, source_pattern, source_layout) for source in sources]
        self.locations = DataLocations(sources=[str(dataset.location.resolve()) for dataset in datasets])
        if datasets:
            scores_sources = is_scored and target is None
            tables = [_select_source_crops(dataset, index, scores_sources) for index, dataset in enumerate(datasets)]
            self._source_crops = order_by_content(CropTable.concatenate(tables), labelled=True)
            self.fingerprints["source"] = self._source_crops.fingerprint
        if target is not None:
            dataset = read_dataset(target, target_pattern, target_layout, role="target")
            datasets, self.locations["target"] = [dataset], str(dataset.location.resolve())
            self._target_crops = _order_target_crops(dataset, is_scored)
            self.fingerprints["target"] = self._target_crops.fingerprint
            self.fingerprints["tracks and times"] = self._target_crops.fingerprint_tracks()
            if uses_styled_images:
                self._styled_paths = find_styled_images(dataset.location, self._target_crops)
                self.fingerprints["CamStyle images"] = str(len(self._styled_paths or ()))
        for source_number, dataset in enumerate(datasets, 1):
            if is_scored and dataset.crops.has_test_labels:
                suffix = f"_{source_number}" if self.benchmarks else ""
                benchmark = self.benchmarks[suffix] = self._make_benchmark(dataset, camera_rule)
                self.benchmarks_by_name[f"source{suffix}" if target is None else "target"] = benchmark
                self.fingerprints |= {split + suffix: value for split, value in _fingerprint_splits(benchmark).items()}

    def add_tests(self, locations: Sequence[str | Path], camera_rule: bool) -> None:
        """Read the query and gallery at each of `locations`, and name them by their directory or manifest."""
        for location in locations:
            dataset = read_dataset(location)
            validate_dataset(dataset, dataset.crops[dataset.crops.splits != "train"])
            path = dataset.location.resolve()
            name = path.name if path.is_dir() else path.stem
            numbered_names = chain([name], (f"{name} ({number})" for number in count(2)))
            name = next(candidate for candidate in numbered_names if candidate not in self.benchmarks_by_name)
            self.tests[name] = self.benchmarks_by_name[name] = self._make_benchmark(dataset, camera_rule)
        if self.tests:
            test_fingerprints = {name: _fingerprint_splits(benchmark) for name, benchmark in self.tests.items()}
            self.fingerprints["tests"] = compute_digest(json.dumps(test_fingerprints, sort_keys=True).encode())

    def _make_benchmark(self, dataset: Dataset, camera_rule: bool) -> Benchmark:
        """Return the query and gallery of `dataset`, unless the sources' training images include any of them."""
        benchmark = Benchmark(dataset.crops, dataset.location, camera_rule)
        crops = benchmark.crops
        source_hashes = set(self._source_crops.table.hashes) if self._source_crops else set()
        if leaked_paths := [path for path, key in zip(crops.paths, crops.hashes, strict=True) if key in source_hashes]:
            raise ReidError(
                f"{len(leaked_paths)} test images of {dataset.location} are also training images of a source, with "
                f"identical content, which would inflate the scores. Remove them from the source: "
                f"{format_truncated_list(leaked_paths, 3)}."
            )
        return benchmark

    @property
    def target_camera_names(self) -> list[str]:
        return self._target_crops.camera_names if self._target_crops else []

    @property
    def benchmark(self) -> Benchmark | None:
        return self.benchmarks.get("")

    def with_size(self, size: tuple[int, int]) -> "Inputs":
        """Return these inputs with image stores of `size`, which are decoded on first use."""
        if size not in self._inputs_by_size:
            resized = self._inputs_by_size[size] = copy.copy(self)
            resized._size = size
            for cached_store in ("source", "target", "styled_images"):
                vars(resized).pop(cached_store, None)
        return self._inputs_by_size[size]

    @property
    def target_hashes(self) -> np.ndarray:
        """The content hash (N,) of each of the target's training images."""
        assert self._target_crops is not None
        return self._target_crops.table.hashes

    def select_target_images(self, indices: np.ndarray) -> "Inputs":
        """Return these inputs with only the target's images at `indices`, and their CamStyle images."""
        assert self.target is not None
        selected = copy.copy(self)
        selected.target = self.target.make_view(indices)
        if self.styled_images:
            styled_indices = np.arange(len(self.styled_images)).reshape(len(self.target), -1)[indices]
            selected.styled_images = self.styled_images.make_view(styled_indices.ravel())
        return selected

    def summarize_data(self) -> DataSummary:
        source, target = self._source_crops, self._target_crops
        return DataSummary(
            source_images=len(source.table) if source else 0,
            source_identities=int(source.labels.max()) + 1 if source else 0,
            target_images=len(target.table) if target else 0,
            target_cameras=len(target.camera_names) if target else 0,
        )

    def decode_images(self) -> None:
        """Read every image now, so that a damaged one stops the run before any training."""
        _ = self.source, self.target, self.styled_images
        for benchmark in self.benchmarks_by_name.values():
            check_decodable(benchmark.crops.paths.tolist())
        if self.target and self._target_crops and (grayscale_cameras := find_grayscale_cameras(self.target)):
            names = format_truncated_list(
                self._target_crops.camera_names[camera] or "(unnamed)" for camera in grayscale_cameras
            )
            logger.warning(f"Note: matches by colour cannot reach the target's cameras that give grey images: {names}.")

    def _decode_pixels(self, paths: list[str]) -> torch.Tensor:
        return decode_pixels(paths, self._size, self._device, self._run_directory)

    @cached_property
    def source(self) -> LabelledStore | None:
        if not (crops := self._source_crops):
            return None
        return LabelledStore(self._decode_pixels(crops.table.paths.tolist()), crops.cameras, self._device, crops.labels)

    @cached_property
    def target(self) -> ImageStore | None:
        if not (crops := self._target_crops):
            return None
        pixels = self._decode_pixels(crops.table.paths.tolist())
        return ImageStore(pixels, crops.cameras, self._device, tracks=crops.encode_tracks(), times=crops.table.times)

    @cached_property
    def styled_images(self) -> ImageStore | None:
        if not self._styled_paths or not self._target_crops:
            return None
        cameras = np.arange(len(self._styled_paths)) % len(self._target_crops.camera_names)
        return ImageStore(self._decode_pixels(self._styled_paths), cameras, self._device)


def read_inputs(
    sources: Sequence[str | Path],
    target: str | Path | None,
    config: Config,
    device: torch.device,
    run_directory: Path,
    *,
    is_scored: bool,
) -> Inputs:
    """Read `sources` and `target` as `config` says. Test splits and CamStyle images are read only if `is_scored`."""
    adapt = config.adapt
    return Inputs(
        sources,
        target,
        (config.model.height, config.model.width),
        device,
        run_directory,
        source_pattern=config.data.source_pattern,
        source_layout=config.data.source_layout,
        target_pattern=config.data.target_pattern,
        target_layout=config.data.target_layout,
        is_scored=is_scored,
        camera_rule=config.evaluate.camera_rule,
        uses_styled_images=is_scored and adapt.method == "exemplar" and adapt.camera and adapt.paper.style == "auto",
    )


def _fingerprint_splits(benchmark: Benchmark) -> dict[str, str]:
    crops = benchmark.crops
    masks = {"query": crops.query_mask, "gallery": crops.gallery_mask}
    return {split: order_by_content(crops[mask], labelled=True).fingerprint for split, mask in masks.items()}


def _select_source_crops(dataset: Dataset, source_index: int, is_scored: bool) -> CropTable:
    """Return the labelled training crops, named so that no other source shares a person or a camera with them."""
    is_train, is_labelled = dataset.crops.splits == "train", dataset.crops.ids != ""
    validate_dataset(dataset, dataset.crops[np.where(is_train, is_labelled, is_scored)])
    crops = dataset.crops[is_train & is_labelled]
    if len(set(crops.ids)) < 2:
        raise ReidError(
            f"The source {dataset.location} needs training images of at least two identities. Use a directory per "
            "person, a layout, a pattern, or a manifest with an id column."
        )
    if unlabelled_count := np.count_nonzero(is_train & ~is_labelled):
        logger.warning(
            f"Note on {dataset.location}: {unlabelled_count} training images have no identity and are left out."
        )
    return crops.with_columns(ids=f"{source_index}/" + crops.ids, cameras=f"{source_index}/" + crops.cameras)


def _order_target_crops(dataset: Dataset, is_scored: bool) -> OrderedCrops:
    """Return the training crops. Their identities are blanked first, so that they cannot even affect validation."""
    is_train = dataset.crops.splits == "train"
    crops = dataset.crops.with_columns(ids=np.where(is_train, "", dataset.crops.ids))
    validate_dataset(dataset, crops[is_train | is_scored])
    if is_train.sum() < MIN_TARGET_IMAGE_COUNT:
        raise ReidError(
            f"The target {dataset.location} has {is_train.sum()} training images, and needs at least "
            f"{MIN_TARGET_IMAGE_COUNT}. Its query and gallery are never trained on."
        )
    return order_by_content(clear_rare_cameras(crops[is_train]), labelled=False)
