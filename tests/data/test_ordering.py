from itertools import pairwise
from pathlib import Path

import numpy as np

from reid.data.ordering import order_by_content
from reid.data.readers import read_dataset


def test_order_by_content_does_not_group_identities(target):
    crops = read_dataset(target).crops.select_splits("train")
    ordered_crops = order_by_content(crops, labelled=False)
    identities = [Path(path).name[:4] for path in ordered_crops.table.paths]
    assert np.mean([previous == current for previous, current in pairwise(identities)]) < 0.4
    assert not ordered_crops.labels.any()
    assert list(order_by_content(crops[::-1], labelled=False).table.paths) == list(ordered_crops.table.paths)
