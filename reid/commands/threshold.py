"""`reid threshold`."""

from pathlib import Path

from reid.commands.common import check_feature_source
from reid.data.images import add_content_hashes
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.evaluation.feature_files import read_feature_file
from reid.retrieval.model import Model
from reid.retrieval.threshold import (
    Threshold,
    check_false_match_rate,
    find_threshold,
    get_pair_sets,
    get_threshold_mask,
)
from reid.utils.files import StrPath
from reid.utils.logger import logger


def threshold(
    model: StrPath | None = None,
    data: StrPath | None = None,
    *,
    rate: float = 0.01,
    features: StrPath | None = None,
    pattern: str | None = None,
    layout: str | None = None,
    device: str = "auto",
    precision: str = "float32",
    engine: str = "auto",
) -> Threshold:
    """Return the similarity threshold that the fraction `rate` of pairs of different identities reach.

    The features are those of `model` on `data`, or those in the file `features`. The pairs are the query against the
    gallery or, without those splits, all pairs of labelled images. `layout` and `pattern` read labels from a
    directory's paths.

    `device`, `precision` and `engine` are those of `reid.Model`.

    >>> from reid import pipeline
    >>> result = pipeline.threshold("runs/new-site/model.safetensors", "labelled.csv", rate=0.01)
    >>> result["false_match_rate"], len(result["interval"])
    (0.01, 2)
    """
    check_false_match_rate(rate)
    check_feature_source(model, data, features, pattern, layout)
    if features:
        embeddings = read_feature_file(Path(features))
        embeddings = embeddings.select_rows(get_threshold_mask(embeddings.crops, features))
    else:
        assert model and data
        dataset = read_dataset(data, pattern, layout)
        crops = dataset.crops[get_threshold_mask(dataset.crops, dataset.location)]
        validate_dataset(dataset, crops)
        embeddings = Model(model, device, precision, engine).embed_crops(add_content_hashes(crops))
    result = find_threshold(*get_pair_sets(embeddings), rate)
    if not result["true_pairs"]:
        logger.warning("No identity is in two cameras. If the labels are track numbers, this threshold is too high.")
    return result
