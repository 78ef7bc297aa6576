"""`reid evaluate`."""

from pathlib import Path

from reid.commands.common import check_feature_source
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.evaluation.benchmark import Benchmark, check_has_test_labels, get_test_sets
from reid.evaluation.feature_files import read_feature_file
from reid.evaluation.ranking import Metric
from reid.evaluation.scores import AveragePrecision, Evaluator, Scores
from reid.retrieval.model import Model
from reid.utils.files import StrPath
from reid.utils.logger import logger


def evaluate(
    model: StrPath | None = None,
    data: StrPath | None = None,
    *,
    features: StrPath | None = None,
    pattern: str | None = None,
    layout: str | None = None,
    metric: Metric = "cosine",
    ap: AveragePrecision = "standard",
    rerank: bool = False,
    centre_cameras: bool = False,
    camera_rule: bool = True,
    device: str = "auto",
) -> Scores:
    """Return the scores of `model` on the query and gallery of `data`, or the scores of the file `features`.

    `layout` and `pattern` read labels from a directory's paths. `metric` ranks the gallery, `ap` selects the definition
    of average precision, and `rerank` applies k-reciprocal re-ranking. `centre_cameras` adds the key `centred`: the
    scores with each camera's mean feature subtracted. `camera_rule` excludes matches from the query's camera.
    `model` runs on `device`, in float32.

    >>> from reid import pipeline
    >>> scores = pipeline.evaluate("runs/new-site/model.safetensors", "labelled.csv")
    >>> 0 < scores["mAP"] <= 100, len(scores["cmc"])
    (True, 20)
    """
    check_feature_source(model, data, features, pattern, layout)
    evaluator = Evaluator(metric, ap, rerank, centre_cameras)
    if features:
        embeddings = read_feature_file(Path(features))
        check_has_test_labels(embeddings.crops, features)
        if metric == "euclidean" and (embeddings.norms == 1).all():
            logger.warning(f"{features} holds only unit features, so the Euclidean metric ranks as the cosine does.")
        return evaluator(*get_test_sets(embeddings, camera_rule, metric))
    assert model and data
    dataset = read_dataset(data, pattern, layout)
    validate_dataset(dataset, dataset.crops[dataset.crops.splits != "train"])
    benchmark = Benchmark(dataset.crops, dataset.location, camera_rule)
    loaded_model = Model(model, device)
    if loaded_model.engine == "pytorch":  # the ranks share the work
        return evaluator(*benchmark.embed(loaded_model.network, metric))
    if metric == "euclidean":
        logger.warning(f"{model} gives only unit features, so the Euclidean metric ranks as the cosine does.")
    return evaluator(*get_test_sets(loaded_model.embed_crops(benchmark.crops), camera_rule, metric))
