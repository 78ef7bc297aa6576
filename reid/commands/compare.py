"""`reid compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch

from reid.data.ordering import OrderedCrops, order_by_content
from reid.data.readers import read_dataset
from reid.data.validation import clear_rare_cameras, validate_dataset
from reid.evaluation.held_out import MIN_GROUP_COUNT, MIN_HELD_OUT_COUNT, HeldOutSplit, group_images
from reid.evaluation.margins import compare_margins, compute_match_margins
from reid.retrieval.model import Model
from reid.run.held_out import read_held_out_hashes
from reid.runtime.seeds import make_rng
from reid.utils.errors import ReidError
from reid.utils.files import StrPath
from reid.utils.logger import logger

QUERY_FRACTION, MAX_QUERY_COUNT = 0.2, 1000  # of the groups


class RankedModel(TypedDict):
    model: str
    margin: float
    interval: list[float]  # of its margin minus that of the first model


def compare(
    models: Sequence[StrPath],
    data: StrPath,
    *,
    pattern: str | None = None,
    layout: str | None = None,
    device: str = "auto",
) -> list[RankedModel]:
    """Rank `models` by their match margins on `data`, best first, without using any identity labels.

    If a model's run directory lists held-out images and `data` has them, those are the queries, so that the model
    gains nothing from having trained on the rest. `layout` and `pattern` read cameras and tracks from a directory.

    >>> from reid import pipeline
    >>> models = ["runs/new-site/source.safetensors", "runs/new-site/model.safetensors"]
    >>> [list(row) for row in pipeline.compare(models, "tracked", layout="camera/track")]
    [['model', 'margin', 'interval'], ['model', 'margin', 'interval']]
    """
    if isinstance(models, str | Path) or len(models) < 2:
        raise ReidError("Give at least two models to compare.")
    dataset = read_dataset(data, pattern, layout, role="target")
    crops = dataset.crops.with_columns(ids="", splits="train")
    validate_dataset(dataset, crops)
    ordered_crops = order_by_content(clear_rare_cameras(crops), labelled=False)
    loaded_models = [Model(model, device) for model in models]
    features = [torch.from_numpy(model.embed_crops(ordered_crops.table).features) for model in loaded_models]

    split = _choose_queries(ordered_crops, torch.cat(features, 1), models)
    margins = [
        compute_match_margins(model_features, ordered_crops.cameras, split).mean(axis=1) for model_features in features
    ]
    order = sorted(range(len(models)), key=lambda index: -margins[index].mean())
    changes = {index: compare_margins(margins[order[0]], margins[index]) for index in order}
    return [
        RankedModel(model=str(models[index]), margin=change["after"], interval=change["interval"])
        for index, change in changes.items()
    ]


def _choose_queries(crops: OrderedCrops, features: torch.Tensor, models: Sequence[StrPath]) -> HeldOutSplit:
    """Return a split of `crops` by their joint `features` (N, D) under all `models`, so that it favours none."""
    groups = group_images(features, crops.cameras, crops.encode_tracks(), crops.table.times)
    split = HeldOutSplit.sample(groups, crops.cameras, QUERY_FRACTION, MAX_QUERY_COUNT, make_rng(0, "held out"))
    if not split.held_out_count:
        raise ReidError(
            f"A comparison needs at least {MIN_GROUP_COUNT} tracks, or sightings of a person in one camera; the data "
            f"has about {groups.max() + 1}."
        )
    hash_sets = [read_held_out_hashes(Path(model).parent) for model in models if Path(model).is_file()]
    masks = [np.array([key in hashes for key in crops.table.hashes]) for hashes in hash_sets]
    if not (masks := [mask for mask in masks if mask.any()]):
        return split
    is_unseen = np.logical_and.reduce(masks)
    unseen_split = HeldOutSplit(np.where(is_unseen, groups + groups.max() + 1, groups), is_unseen)
    if unseen_split.held_out_count >= MIN_HELD_OUT_COUNT and np.mean(is_unseen) <= 0.5:
        return unseen_split
    logger.warning("Some models were adapted to these images, which favours them. Compare them on other recordings.")
    return split
