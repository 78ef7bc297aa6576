"""The file names and layout of Market-1501 (Zheng et al. 2015), which many other benchmarks also use."""

import re
from collections.abc import Sequence

from reid.data.readers.listing import ImageFile

# A number of 8 or more digits is a date or a timestamp, not an identity.
FILE_NAME = re.compile(r"(?:(?P<id>-1|\d{1,7})|.*?)_c(?P<camera>\d+)(?:s\d+)?[_.]", re.IGNORECASE)
FILE_NAME_PATTERN = r"(?P<id>\d+)_c(?P<camera>\d+)[^/]*$"
ORIGINAL_FILE_NAME = re.compile(r"(-1|\d{4})_c\ds\d_\d{6}_\d\d\.")
SPLIT_DIRECTORIES = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
BENCHMARK_DIRECTORIES = ("bounding_box_train", "bounding_box_test", "image_train", "image_query", "image_test")
AUXILIARY_DIRECTORY = re.compile(r"gt_bbox|gt_query|pytorch|.*_camstyle")
JUNK_ID, DISTRACTOR_ID = "-1", "0"


def parse_file_names(files: Sequence[ImageFile]) -> tuple[list[str], list[str]]:
    """Return the identities and cameras in the names of `files`, without leading zeros, and blank where absent."""
    matches = [FILE_NAME.match(file.name) for file in files]
    ids = [str(int(match["id"])) if match and match["id"] else "" for match in matches]
    cameras = [str(int(match["camera"])) if match else "" for match in matches]
    return ids, cameras


def is_benchmark_layout(root_name: str, files_by_directory: dict[str, list[ImageFile]]) -> bool:
    """Return whether identities -1 and 0 mark junk and distractors, given the files of each split directory.

    They do under BENCHMARK_DIRECTORIES, and in a copy of Market-1501 whose directories were renamed.
    """
    if any(name.lower() in BENCHMARK_DIRECTORIES for name in (root_name, *files_by_directory)):
        return True
    file_names = {directory.lower(): [file.name for file in files] for directory, files in files_by_directory.items()}
    return (
        "query" in file_names
        and all(ORIGINAL_FILE_NAME.match(name) for names in file_names.values() for name in names)
        and not any(name.startswith("0000") for name in file_names["query"] + file_names.get("train", []))
    )
