"""A data set's labelled query and gallery."""

from typing import TYPE_CHECKING

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.exclusion import count_scorable_crops, encode_test_labels
from reid.data.images import add_content_hashes
from reid.evaluation.embeddings import Embeddings
from reid.evaluation.ranking import FeatureSet, Metric
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.logger import logger

if TYPE_CHECKING:
    from reid.models.network import Network


class Benchmark:
    """The query and gallery splits of `crops`, validated to have at least one scorable query.

    Training code never receives a benchmark. `name` identifies the data set in error messages.
    """

    def __init__(self, crops: CropTable, name: object, camera_rule: bool = True) -> None:
        check_has_test_labels(crops, name)
        self.crops = add_content_hashes(crops[crops.splits != "train"])
        self.camera_rule = camera_rule
        paths_without_camera = self.crops.paths[self.crops.cameras == ""]
        if camera_rule and len(paths_without_camera):
            logger.warning(
                f"No camera rule applies to the {len(paths_without_camera)} test images without a camera: "
                f"{format_truncated_list(paths_without_camera, 2)}."
            )
        count_scorable_crops(self.crops, camera_rule)  # raises an error if there is none

    @property
    def paths(self) -> list[str]:
        """The paths of the query images, followed by those of the gallery images."""
        return [*self.crops.paths[self.crops.query_mask], *self.crops.paths[self.crops.gallery_mask]]

    def embed(self, network: "Network", metric: Metric = "cosine") -> tuple[FeatureSet, FeatureSet]:
        """Return the query and gallery features of `network`, scaled as `metric` requires."""
        from reid.models.embedding import embed_files

        features = embed_files(network, self.crops.paths.tolist(), normalize=False).cpu().numpy()
        return get_test_sets(Embeddings.from_raw_features(features, self.crops), self.camera_rule, metric)


def check_has_test_labels(crops: CropTable, dataset_name: object) -> None:
    """Raise an error that names `dataset_name` unless `crops` has identities in both test splits."""
    if not crops.has_test_labels:
        raise ReidError(
            f"{dataset_name} has no labelled query and gallery. Make them with `reid split`, or give directories "
            "`query` and `gallery`, or a manifest with the columns id and split."
        )


def get_test_sets(
    embeddings: Embeddings, camera_rule: bool = True, metric: Metric = "cosine"
) -> tuple[FeatureSet, FeatureSet]:
    """Return the query and gallery of `embeddings`, at their original norms if `metric` is euclidean."""
    test_embeddings = embeddings.select_rows(embeddings.crops.splits != "train")
    ids, exclusion_keys = encode_test_labels(test_embeddings.crops, camera_rule)

    def get_feature_set(mask: np.ndarray) -> FeatureSet:
        subset = test_embeddings.select_rows(mask)
        features = subset.features * subset.norms[:, None] if metric == "euclidean" else subset.features
        return FeatureSet(features, ids[mask], subset.cameras, exclusion_keys[mask])

    return get_feature_set(test_embeddings.crops.query_mask), get_feature_set(test_embeddings.crops.gallery_mask)
