"""Conversion of a caller's queries to a crop table and the images to embed."""

import os
from collections.abc import Iterable

from reid.data.crop_table import CropTable
from reid.data.images import get_image_name
from reid.data.pixels import ImageInput
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.retrieval.inputs import to_image_list
from reid.utils.logger import logger


def read_queries(
    query: ImageInput | Iterable[ImageInput], pattern: str | None, layout: str | None
) -> tuple[CropTable, list[ImageInput]]:
    """Return a table with one row per image in `query`, and the images in the same order.

    A path is read as DATA, with `pattern` and `layout`; if it has a query split, only that split is used. An in-memory
    image is named by its index in `query`.
    """
    tables = [CropTable.from_columns([])]
    images: list[ImageInput] = []
    single_file_count = 0
    for index, item in enumerate(to_image_list(query)):
        if not isinstance(item, str | os.PathLike):
            tables.append(CropTable.from_columns([get_image_name(item, index)]))
            images.append(item)
            continue
        dataset = read_dataset(os.fspath(item), pattern, layout, role="query")
        is_query = dataset.crops.splits == "query"
        crops = dataset.crops[is_query] if is_query.any() else dataset.crops
        tables.append(crops)
        images += crops.paths.tolist()
        if len(dataset.crops) == 1 and not dataset.interpretation:
            single_file_count += 1
        else:
            validate_dataset(dataset, crops)
    if single_file_count:
        logger.info(f"Queries given as files: {single_file_count}")
    return CropTable.concatenate(tables), images
