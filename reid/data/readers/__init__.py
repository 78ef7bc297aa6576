"""Readers that turn a DATA argument into a `Dataset`.

A reader labels rows or skips images through a `DatasetBuilder`, so that every image is accounted for. An explicit
manifest, layout or pattern selects the reader. Without one, the directory structure is inferred.
"""

import os
from pathlib import Path

from reid.data.dataset import Dataset
from reid.data.readers.builder import DatasetBuilder, Row
from reid.data.readers.explicit import read_explicit_structure
from reid.data.readers.extracted import holds_extracted_crops, read_extracted_crops
from reid.data.readers.inferred import Role, read_inferred_structure
from reid.data.readers.listing import READABLE_SUFFIXES, UNSUPPORTED_FORMAT, list_image_files
from reid.data.readers.manifest import read_manifest
from reid.utils.errors import ReidError
from reid.utils.file_types import identify_file_type
from reid.utils.files import StrPath


def locate_data(data: StrPath) -> Path:
    """Return the path of `data`, which is a path or a name under $REID_DATA. Raise ReidError if neither exists."""
    if not isinstance(data, str | os.PathLike) or not str(data):
        raise ReidError(f"DATA must be the path of one directory, manifest or image, not {data!r}.")
    root = Path(os.environ.get("REID_DATA", "datasets"))
    location = next((path for path in (Path(data), root / data) if path.exists()), None)
    if location is None:
        raise ReidError(
            f"There is no directory or manifest '{data}', here or in {root}. "
            "Give its path, or set REID_DATA to the directory that contains your data sets."
        )
    return location


def read_dataset(
    data: StrPath, pattern: str | None = None, layout: str | None = None, role: Role = "labelled"
) -> Dataset:
    """Return the data set at `data`: a directory, a CSV manifest or one image. No image file is opened.

    For a directory, `pattern` is a regular expression whose named groups give labels from each relative path, and
    `layout` names the directory levels, as in `camera/track`. Without either, the structure is inferred, and `role`
    determines which ambiguities are errors.
    """
    builder = DatasetBuilder(locate_data(data))
    if builder.location.is_dir():
        _read_directory(builder, pattern or "", layout or "", role)
    elif pattern or layout:
        raise ReidError(f"--layout and --pattern read the paths in a directory, and {builder.location} is a file.")
    else:
        _read_file(builder)
    dataset = builder.build()
    if not len(dataset.crops):
        raise ReidError(f"{dataset.location} contains no images to use: {dataset.describe()}.", *dataset.warnings)
    return dataset


def _read_directory(builder: DatasetBuilder, pattern: str, layout: str, role: Role) -> None:
    """Add the images below `builder.location` to `builder`. An empty `pattern` or `layout` is unset."""
    files = list_image_files(builder.location)
    for reason in sorted({file.skip_reason for file in files} - {""}):
        advice = "Convert them to use them" if reason == UNSUPPORTED_FORMAT else ""
        builder.skip_files([file for file in files if file.skip_reason == reason], reason, advice)
    usable_files = [file for file in files if not file.skip_reason]
    if pattern or layout:
        read_explicit_structure(builder, usable_files, layout, pattern)
    elif holds_extracted_crops(builder.location):
        read_extracted_crops(builder, usable_files)
    elif usable_files:
        read_inferred_structure(builder, usable_files, role)


def _read_file(builder: DatasetBuilder) -> None:
    """Add the image at `builder.location`, or the rows of the manifest there, to `builder`."""
    path = builder.location
    if path.name.lower().endswith(READABLE_SUFFIXES):
        builder.rows.append(Row(str(path.absolute().parent.resolve() / path.name)))
    elif not path.is_file():
        raise ReidError(f"{path} is neither a directory nor a regular file.")
    elif file_type := identify_file_type(path):
        raise ReidError(
            f"{path} is {file_type}. DATA must be a directory, a CSV manifest, or an image file named and encoded as "
            "JPEG, PNG, BMP, WebP, TIFF or AVIF. Extract or convert it first."
        )
    else:
        read_manifest(builder, path)
