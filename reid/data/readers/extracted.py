"""A directory that `reid extract-crops` wrote, whose labels are in its manifest."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reid.data.readers.builder import DatasetBuilder
from reid.data.readers.listing import ImageFile
from reid.data.readers.manifest import read_manifest
from reid.utils.errors import ReidError
from reid.utils.files import make_header, read_json

MANIFEST_FILE, VIDEO_LIST_FILE = "manifest.csv", "videos.json"


def holds_extracted_crops(directory: Path) -> bool:
    with suppress(ReidError):
        content = read_json(directory / VIDEO_LIST_FILE)
        return isinstance(content, dict) and content.get("format") == make_header("videos")["format"]
    return False


def read_extracted_crops(builder: DatasetBuilder, files: Sequence[ImageFile]) -> None:
    """Add the rows of the manifest in `builder.location` to `builder`, and skip the other image `files` there."""
    builder.interpretation.append(f"labels from {MANIFEST_FILE}")
    read_manifest(builder, builder.location / MANIFEST_FILE)
    listed_paths = {row.path for row in builder.rows}
    builder.skip_files([file for file in files if file.path not in listed_paths], f"not in {MANIFEST_FILE}")
