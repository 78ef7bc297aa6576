"""`reid index`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from reid.commands.common import check_feature_source
from reid.data.crop_table import CropTable
from reid.evaluation.feature_files import read_feature_file
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.index_directory import open_index_for_update, save_index
from reid.retrieval.indexing import get_indexed_mask, read_crops_to_index
from reid.retrieval.model import Model
from reid.retrieval.synchronization import IndexResult, synchronize_index
from reid.utils.errors import ReidError
from reid.utils.files import StrPath


def index(
    model: StrPath | None = None,
    data: StrPath | None = None,
    *,
    out: StrPath,
    features: StrPath | None = None,
    pattern: str | None = None,
    layout: str | None = None,
    device: str = "auto",
    precision: str = "float32",
    engine: str = "auto",
) -> IndexResult:
    """Create the index directory `out`, or update it to the current state of the data, and return the counts.

    The features are those of `model` on `data`, or those in the file `features`. If the data has a gallery split, only
    that split is indexed. `layout` and `pattern` read labels from a directory's paths.

    `device`, `precision` and `engine` are those of `reid.Model`.

    >>> from reid import pipeline
    >>> result = pipeline.index("runs/new-site/model.safetensors", "new-site", out="site-index", layout="camera")
    >>> result["removed"], result["exact"]
    (0, True)
    """
    check_feature_source(model, data, features, pattern, layout)
    if features:
        return _index_feature_file(Path(features), Path(out))
    assert model and data
    crops, origin = read_crops_to_index(data, pattern, layout)
    loaded_model = Model(model, device, precision, engine)
    empty_index = GalleryIndex.create_empty(loaded_model.fingerprint, loaded_model.feature_dim)
    return _update_index(Path(out), empty_index, crops, origin, lambda rows: loaded_model.embed(crops.paths[rows]))


def _index_feature_file(path: Path, directory: Path) -> IndexResult:
    """Update the index in `directory` from the embeddings file `path`, and return the counts."""
    embeddings = read_feature_file(path)
    if not embeddings.model:
        raise ReidError(f"{path} was not written by `reid embed`: an index needs its paths and its model.")
    embeddings = embeddings.select_rows(get_indexed_mask(embeddings.crops))
    if not embeddings.norms.all():
        raise ReidError(f"{path} has features of norm 0, which have no cosine similarity.")

    def get_features(rows: np.ndarray) -> np.ndarray:
        # A new index requests every row, and selecting them would copy the whole array.
        return embeddings.features if len(rows) == len(embeddings.crops) else embeddings.features[rows]

    empty_index = GalleryIndex.create_empty(embeddings.model, embeddings.features.shape[1])
    return _update_index(directory, empty_index, embeddings.crops, embeddings.origin, get_features)


def _update_index(
    directory: Path,
    empty_index: GalleryIndex,
    crops: CropTable,
    origin: str,
    get_features: Callable[[np.ndarray], np.ndarray],
) -> IndexResult:
    """Apply `synchronize_index` to the index in `directory`, or to `empty_index` if it has none, and save it."""
    with open_index_for_update(directory) as stored_index:
        gallery_index = empty_index if stored_index is None else stored_index
        gallery_index.check_fingerprint(empty_index.fingerprint)
        result, is_modified = synchronize_index(gallery_index, crops, origin, get_features)
        if is_modified:
            save_index(gallery_index, directory)
    return result
