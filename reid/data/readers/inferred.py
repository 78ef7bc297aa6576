"""Inference of a directory's structure. An interpretation is accepted only if no other is plausible."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from reid.data.readers import market, msmt
from reid.data.readers.ambiguity import make_ambiguity_error
from reid.data.readers.builder import SPLIT_ALIASES, DatasetBuilder, Row
from reid.data.readers.listing import ImageFile
from reid.data.readers.split_directories import find_split_directories
from reid.utils.errors import ReidError, format_truncated_list

# The use of the data. The training identities of a "target" and all identities of a "query" are never used.
type Role = Literal["labelled", "target", "query"]

CAMERA_DIRECTORY = re.compile(r"(c|cam|camera)[ _-]?\d+|(cam|camera)[ _-].+", re.IGNORECASE)
COLLECTION_DIRECTORY = re.compile(
    r"(?<![a-z])(images?|imgs?|crops?|frames?|detected|labell?ed|videos?|vid|clips?|seq|sequences?|scenes?|days?|parts?"
    r"|batch|shard)(?![a-z])|^(19|20)\d\d[_-]?[01]\d[_-]?[0-3]\d(?!\d)",
    re.IGNORECASE,
)
CUHK03_FILE_NAME = re.compile(r"\d_\d{3}_[12]_\d\d\.")
CUHK03_OPTION = r"--pattern '^images_detected/(?P<id>\d_\d+)_(?P<camera>\d)_' for CUHK03"
MIN_FRAME_NUMBER_DIGITS = 6


def read_inferred_structure(builder: DatasetBuilder, files: Sequence[ImageFile], role: Role) -> None:
    """Add `files` to `builder`, with inferred splits and labels. Raise ReidError if they are ambiguous for `role`."""
    if (msmt_root := msmt.find_msmt_root(builder.location, files)) is not None:
        return msmt.read_msmt(builder, files, msmt_root)
    split_directories = find_split_directories(builder.location, files)
    files_by_split = split_directories.group_files(builder, files) if split_directories else {"": list(files)}
    split_names = {SPLIT_ALIASES[name.lower()] for name in files_by_split}
    reader = _SplitReader(
        builder,
        role,
        depth=len(split_directories.root) + 1 if split_directories else 0,
        has_test_split=split_names != {"train"},
        is_benchmark=market.is_benchmark_layout(builder.location.resolve().name, files_by_split),
    )
    for split, split_files in files_by_split.items():
        reader.read_split(split, split_files)
    if len(split_names) > 1 and "query" not in split_names and role != "query":
        _check_directories_are_splits(builder, files)


def _check_directories_are_splits(builder: DatasetBuilder, files: Sequence[ImageFile]) -> None:
    """Raise ReidError unless the identities in `builder` confirm that `train` and `test` are splits of one data set.

    Without a query directory, those names may also be cameras, or have separate identity numberings.
    """
    train_ids = {row.id for row in builder.rows if SPLIT_ALIASES[row.split.lower()] == "train"} - {""}
    test_ids = {row.id for row in builder.rows if SPLIT_ALIASES[row.split.lower()] in ("test", "gallery")} - {""}
    if not any(row.id for row in builder.rows):
        raise make_ambiguity_error(builder.location, files, "its directories may be splits or cameras.")
    directory_names = {name for file in files for name in file.directories}
    if overlapping_names := sorted(train_ids & test_ids & directory_names):
        cause = (
            f"train and test both have the directories {format_truncated_list(overlapping_names, 3)}, which may be "
            f"the same identities or separate numberings. {msmt.MISSING_LISTS_ADVICE}"
        )
        raise make_ambiguity_error(builder.location, files, cause)


@dataclass(frozen=True)
class _SplitReader:
    """Infers the labels of one split at a time, and adds its rows to `builder`."""

    builder: DatasetBuilder
    role: Role
    depth: int  # the number of directory levels down to and including the split directory
    has_test_split: bool
    is_benchmark: bool

    def read_split(self, split: str, files: list[ImageFile]) -> None:
        """Add `files`, from the split directory `split`, with labels from their directories or file names."""
        is_train = SPLIT_ALIASES[split.lower()] == "train"
        ids, cameras = market.parse_file_names(files)
        directories = [file.directories[self.depth] if len(file.directories) > self.depth else "" for file in files]
        directory_field = self._infer_directory_field(files, directories, ids, cameras, is_train)
        if directory_field:
            self.builder.describe_directories(filter(None, directories), directory_field)
        if directory_field == "identities":
            ids = directories
        elif any(ids):
            self.builder.interpretation.append("identities from the file names")
        if directory_field == "cameras":
            cameras = directories
        elif any(cameras):
            self.builder.interpretation.append("cameras from the file names")
        if not any(ids) and not any(cameras):
            self.builder.interpretation.append(f"no labels in {split}" if split else "no labels")
        self._report_missing_ids(split, files, ids)

        has_benchmark_ids = self.is_benchmark and directory_field != "identities"
        junk_files = []
        for file, identity, camera in zip(files, ids, cameras, strict=True):
            is_distractor = has_benchmark_ids and identity in (market.JUNK_ID, market.DISTRACTOR_ID)
            if is_distractor and identity == market.JUNK_ID and not is_train:
                junk_files.append(file)
            else:  # junk is kept in a train split, whose rows must not depend on a target's identity labels
                identity = "" if is_distractor and is_train else identity
                self.builder.rows.append(Row(file.path, split, identity, camera, is_distractor=is_distractor))
        self.builder.skip_files(junk_files, "benchmark junk (identity -1)")

    def _infer_directory_field(
        self, files: list[ImageFile], directories: list[str], ids: list[str], cameras: list[str], is_train: bool
    ) -> Literal["identities", "cameras"] | None:
        """Return the label that `directories`, the first level below the split, give to `files`, or None for none.

        `ids` and `cameras` are parsed from the file names. Raise ReidError if several interpretations are plausible.
        """
        names = set(directories) - {""}
        is_one_directory = self.depth == 0 and len({file.directories for file in files}) == 1
        is_mostly_flat = 2 * directories.count("") > len(files)
        if not names or is_one_directory or is_mostly_flat:
            return None
        is_nested = self._is_nested(files)
        if not is_nested and not all(cameras) and all(map(CAMERA_DIRECTORY.fullmatch, names)):
            return "cameras"
        is_unlabelled_target = self.role == "target" and is_train
        if self.role == "query" or (is_unlabelled_target and all(cameras) and len(set(cameras)) > 1):
            return None  # no interpretation of the directories changes the result
        if all(ids):
            parents = [file.directories[-1:] for file in files]
            if len(names) == 1 and not is_nested:
                return None
            if _is_same_partition(ids, parents) or _is_same_partition(cameras, directories):
                return None
            # A long numeric prefix is a frame number or a date, and does not conflict with the directories.
            min_prefix_length = min(len(file.name.partition("_")[0]) for file in files)
            if min_prefix_length < MIN_FRAME_NUMBER_DIGITS:
                option = f"--pattern '{market.FILE_NAME_PATTERN}' for the identities in the file names"
                raise self._make_error(files, "its directories and its file names give different identities.", option)
        if is_nested:
            raise self._make_error(files, "its images are in nested directories.")
        if all(map(CAMERA_DIRECTORY.fullmatch, names)):
            return None
        split_like_count = sum(name.lower() in SPLIT_ALIASES for name in names)
        if split_like_count > 1 or all(map(COLLECTION_DIRECTORY.search, names)):
            options = [CUHK03_OPTION] if CUHK03_FILE_NAME.match(files[0].name) else []
            cause = f"its directories {format_truncated_list(sorted(names), 3)} are not named like identities."
            raise self._make_error(files, cause, *options)
        if is_unlabelled_target and not self.has_test_split:
            raise self._make_error(files, "the directories of a target may be cameras, identities or tracks.")
        return "identities"

    def _is_nested(self, files: list[ImageFile]) -> bool:
        """Return whether some first-level directory of `files` has images only in its subdirectories."""
        paths = {file.directories[self.depth :] for file in files}
        return any(len(path) > 1 and path[:1] not in paths for path in paths)

    def _report_missing_ids(self, split: str, files: list[ImageFile], ids: list[str]) -> None:
        """Add a warning if some of `files` have an identity in `ids` and others do not."""
        names = [file.relative_path for file, identity in zip(files, ids, strict=True) if not identity]
        if names and any(ids) and self.role != "query":
            self.builder.warnings.append(
                f"{len(names)} images{f' in {split}' if split else ''} have no identity, unlike the others. If they "
                f"should, move or rename them, or give --pattern or a manifest: {format_truncated_list(names)}."
            )

    def _make_error(self, files: list[ImageFile], cause: str, *other_options: str) -> ReidError:
        return make_ambiguity_error(self.builder.location, files, cause, *other_options)


def _is_same_partition(first_labels: Sequence[object], second_labels: Sequence[object]) -> bool:
    """Return whether two labellings group the items identically."""
    pair_count = len(set(zip(first_labels, second_labels, strict=True)))
    return pair_count == len(set(first_labels)) == len(set(second_labels))
