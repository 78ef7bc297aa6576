import numpy as np
import pytest

from reid.data.crop_table import CropTable
from reid.evaluation.embeddings import Embeddings


@pytest.fixture
def make_embeddings():
    def make_numbered_embeddings(features, first_number=0, cameras=""):
        """Return the embeddings of `features`, whose paths are consecutive integers from `first_number`."""
        paths = np.arange(first_number, first_number + len(features)).astype(str)
        crops = CropTable.from_columns(paths, cameras=np.array(cameras, str))
        return Embeddings.from_raw_features(features.astype(np.float32), crops, "m")

    return make_numbered_embeddings
