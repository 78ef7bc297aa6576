"""MSMT17 (Wei et al. 2018), versions 1 and 2: two image directories and four list files."""

import re
from collections.abc import Sequence
from pathlib import Path

from reid.data.readers.builder import DatasetBuilder, Row
from reid.data.readers.listing import ImageFile
from reid.data.readers.split_directories import MAX_WRAPPER_DEPTH
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import read_text

IMAGE_DIRECTORIES = {"train": ("mask_train_v2", "train"), "test": ("mask_test_v2", "test")}
LIST_FILES = {
    "list_train.txt": "train",
    "list_val.txt": "val",
    "list_query.txt": "query",
    "list_gallery.txt": "gallery",
}
LIST_LINE = re.compile(r"(?P<path>(?:.*/)?[^_/]+_[^_/]+_(?P<camera>\d+)_[^/]*?)\s+(?P<id>\d+)")
FILE_NAME = re.compile(r"\d{4}_\d{3}_\d\d_\d{4}(morning|noon|afternoon)_")
MISSING_LISTS_ADVICE = (
    "MSMT17 numbers its train and test identities separately, and needs list_train.txt, list_query.txt and "
    "list_gallery.txt beside its image directories."
)


def find_msmt_root(location: Path, files: Sequence[ImageFile]) -> tuple[str, ...] | None:
    """Return the directories that lead from `location` to MSMT17's list files, or None if this is not MSMT17."""
    image_directories = {name for names in IMAGE_DIRECTORIES.values() for name in names}
    candidates = {
        directories[:depth]
        for directories in {file.directories for file in files}
        for depth, name in enumerate(directories[: MAX_WRAPPER_DEPTH + 1])
        if name in image_directories
    }
    roots = sorted(root for root in candidates if any(location.joinpath(*root, name).is_file() for name in LIST_FILES))
    if len(roots) > 1:
        names = format_truncated_list(location.joinpath(*root) for root in roots)
        raise ReidError(f"{location} contains several data sets. Give one of them: {names}.")
    if candidates and not roots and all(FILE_NAME.match(file.name) for file in files):
        raise ReidError(f"{location} contains MSMT17's images without its list files. {MISSING_LISTS_ADVICE}")
    return roots[0] if roots else None


def read_msmt(builder: DatasetBuilder, files: Sequence[ImageFile], root: tuple[str, ...]) -> None:
    """Add `files` to `builder` with the labels and splits of the list files in `root`, below `builder.location`."""
    directory, unlisted_files = builder.location.joinpath(*root), {file.relative_path: file for file in files}
    builder.interpretation.append("labels and splits from MSMT17's list files")
    for list_name, split in LIST_FILES.items():
        if not (list_path := directory / list_name).is_file():
            if split != "val":
                builder.warnings.append(f"MSMT17's {list_name} is missing, so its images are left out. Restore it.")
            continue
        partition = "train" if split in ("train", "val") else "test"
        masked_name, plain_name = IMAGE_DIRECTORIES[partition]
        prefix = "/".join([*root, masked_name if (directory / masked_name).is_dir() else plain_name])
        for line_number, line in enumerate(read_text(list_path).splitlines(), 1):
            if not line.strip():
                continue
            if not (match := LIST_LINE.fullmatch(line.strip().replace("\\", "/"))):
                raise ReidError(
                    f"{list_path}, line {line_number} is not like '0000/0000_000_01_0303noon_0015_0.jpg 0'."
                )
            if (file := unlisted_files.pop(f"{prefix}/{match['path']}", None)) is None:
                raise ReidError(f"{list_path}, line {line_number}: {match['path']} is missing, or is listed twice.")
            # Train and test identities are both numbered from 0.
            builder.rows.append(Row(file.path, split, f"{partition} {int(match['id'])}", str(int(match["camera"]))))
    builder.skip_files(list(unlisted_files.values()), "in none of MSMT17's list files")
