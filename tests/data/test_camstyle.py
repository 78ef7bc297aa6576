from pathlib import Path

import numpy as np
import pytest

from reid.data.camstyle import CAMSTYLE_DIRECTORY, find_styled_images
from reid.data.ordering import order_by_content
from reid.data.readers import read_dataset
from reid.utils.errors import ReidError


@pytest.mark.parametrize("styles", [("1to2", "2to1"), ("2", "1")])
def test_find_styled_images_returns_paths_and_counts_missing_files(styles, write_images):
    stems = ["0001_c1s1_000001_00", "0002_c2s1_000001_00"]
    styled_names = [f"{CAMSTYLE_DIRECTORY}/{stem}_fake_{style}.jpg" for stem, style in zip(stems, styles, strict=True)]
    directory = write_images(*(f"bounding_box_train/{stem}.jpg" for stem in stems), *styled_names)
    crops = order_by_content(read_dataset(directory).crops, labelled=False)
    styled_paths = np.reshape(find_styled_images(directory, crops), (2, 2))
    for row, path, camera in zip(styled_paths, crops.table.paths, crops.cameras, strict=True):
        assert row[camera] == path
        assert Path(row[1 - camera]).name.startswith(f"{Path(path).stem}_fake")
    (directory / styled_names[0]).unlink()
    with pytest.raises(ReidError, match="is missing 1 of 2"):
        find_styled_images(directory, crops)
