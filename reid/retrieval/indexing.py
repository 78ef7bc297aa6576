"""The selection of the images of a data set that an index stores."""

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.images import add_content_hashes
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.utils.files import StrPath
from reid.utils.logger import logger


def read_crops_to_index(data: StrPath, pattern: str | None, layout: str | None) -> tuple[CropTable, str]:
    """Return the validated, hashed crops of `data` that an index stores, and the resolved location of `data`."""
    dataset = read_dataset(data, pattern, layout)
    validate_dataset(dataset, dataset.crops[dataset.crops.get_searchable_mask()])
    crops = add_content_hashes(dataset.crops[get_indexed_mask(dataset.crops)])
    return crops, str(dataset.location.resolve())


def get_indexed_mask(crops: CropTable) -> np.ndarray:
    """Return the mask of the rows of `crops` to index: the gallery split if there is one, and each path only once."""
    searchable_rows = np.flatnonzero(crops.get_searchable_mask())
    row_by_path = dict(zip(crops.paths[searchable_rows], searchable_rows, strict=True))
    if skipped_count := len(crops) - len(row_by_path):
        logger.info(f"{skipped_count} images are not indexed: they are outside the gallery split, or are listed twice.")
    return np.isin(np.arange(len(crops)), list(row_by_path.values()))
