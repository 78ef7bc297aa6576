"""Detection of directories that contain the splits of a data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reid.data.readers.builder import SPLIT_ALIASES, VALIDATION_SPLIT, DatasetBuilder
from reid.data.readers.listing import ImageFile
from reid.data.readers.market import AUXILIARY_DIRECTORY, BENCHMARK_DIRECTORIES
from reid.utils.errors import ReidError, format_truncated_list

MAX_WRAPPER_DEPTH = 2  # directories that an archive puts around a data set


@dataclass(frozen=True)
class SplitDirectories:
    """Sibling directories `names` that each contain one split."""

    root: tuple[str, ...]  # the directories above the split directories
    names: frozenset[str]

    def get_name(self, file: ImageFile) -> str | None:
        """Return the name of the split directory that contains `file`, or None if it is outside all of them."""
        depth = len(self.root)
        is_below_root = len(file.directories) > depth and file.directories[:depth] == self.root
        return file.directories[depth] if is_below_root and file.directories[depth] in self.names else None

    def group_files(self, builder: DatasetBuilder, files: Sequence[ImageFile]) -> dict[str, list[ImageFile]]:
        """Return `files` by split directory name, and record the files outside them as skipped in `builder`."""
        groups: dict[str, list[ImageFile]] = defaultdict(list)
        auxiliary_files: list[ImageFile] = []
        other_files: list[ImageFile] = []
        for file in files:
            if name := self.get_name(file):
                groups[name].append(file)
            elif any(map(AUXILIARY_DIRECTORY.fullmatch, file.directories[: len(self.root) + 1])):
                auxiliary_files.append(file)
            else:
                other_files.append(file)
        builder.describe_directories(groups, "splits")
        builder.skip_files(auxiliary_files, "in a benchmark's auxiliary directories")
        builder.skip_files(other_files, "outside the split directories", "To use them, give --layout or a manifest")
        return groups


def find_split_directories(location: Path, files: Sequence[ImageFile]) -> SplitDirectories | None:
    """Return the split directories of `files`, or None if there are none. Raise ReidError if there are several sets.

    Directories are splits if they form a benchmark's layout, or if no image is outside them. A camera or an identity
    that is named `train` is therefore not a split.
    """
    directories = {file.directories for file in files}
    for depth in range(MAX_WRAPPER_DEPTH + 1):
        names_by_root = defaultdict(set)
        for path in directories:
            if len(path) > depth and path[depth].lower() in SPLIT_ALIASES:
                names_by_root[path[:depth]].add(path[depth])
        candidates = [SplitDirectories(root, _drop_duplicate_splits(names)) for root, names in names_by_root.items()]
        accepted_candidates = [
            candidate
            for candidate in candidates
            if _is_benchmark(candidate) or (len(candidates) == 1 and _contains_all_images(candidate, files))
        ]
        if len(accepted_candidates) > 1:
            names = format_truncated_list(
                sorted(location.joinpath(*candidate.root) for candidate in accepted_candidates)
            )
            raise ReidError(f"{location} contains several data sets. Give --layout, or one of them: {names}.")
        if accepted_candidates:
            return accepted_candidates[0]
    return None


def _get_canonical_splits(names: frozenset[str] | set[str]) -> set[str]:
    """Return the splits that the directory `names` are aliases of."""
    return {SPLIT_ALIASES[name.lower()] for name in names}


def _drop_duplicate_splits(names: set[str]) -> frozenset[str]:
    """Return `names` without the superseded ones.

    A name in BENCHMARK_DIRECTORIES supersedes a generic name of the same split, and `gallery` supersedes `test`.
    """
    superseded_splits = _get_canonical_splits({name for name in names if name.lower() in BENCHMARK_DIRECTORIES})
    if "gallery" in _get_canonical_splits(names):
        superseded_splits.add("test")
    return frozenset(
        name
        for name in names
        if name.lower() in BENCHMARK_DIRECTORIES or not _get_canonical_splits({name}) & superseded_splits
    )


def _is_benchmark(candidate: SplitDirectories) -> bool:
    """Return whether `candidate` has both a query and a gallery, or a name in BENCHMARK_DIRECTORIES."""
    splits = _get_canonical_splits(candidate.names)
    has_query_and_gallery = "query" in splits and bool(splits & {"gallery", "test"})
    return has_query_and_gallery or any(name.lower() in BENCHMARK_DIRECTORIES for name in candidate.names)


def _contains_all_images(candidate: SplitDirectories, files: Sequence[ImageFile]) -> bool:
    """Return whether all `files` are in the directories of `candidate`, which must not be only a validation split."""
    return _get_canonical_splits(candidate.names) != {VALIDATION_SPLIT} and all(map(candidate.get_name, files))
