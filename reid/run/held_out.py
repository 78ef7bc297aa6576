"""The target images that a run holds out from adaptation, and their file."""

from pathlib import Path

import numpy as np
from torch import Tensor

from reid.evaluation.held_out import HeldOutSplit, group_images
from reid.run.file_names import HELD_OUT_FILE
from reid.run.job import Job
from reid.runtime.distributed import broadcast_object
from reid.runtime.seeds import make_rng
from reid.utils.files import make_header, read_json, validate_header, write_json

MAX_HELD_OUT_COUNT = 150  # groups


def write_held_out_split(job: Job, features: Tensor) -> None:
    """Choose the held-out images of the target, given its `features` under the starting model, and store them."""
    target, rng = job.target, make_rng(job.config.seed, "held out")
    groups = group_images(features, target.cameras, target.get_tracks(), target.get_times())
    split = broadcast_object(
        HeldOutSplit.sample(groups, target.cameras, job.config.adapt.held_out, MAX_HELD_OUT_COUNT, rng)
    )
    rows = np.flatnonzero(split.is_held_out)
    content = {
        "groups": split.groups.tolist(),
        "rows": rows.tolist(),
        "hashes": job.inputs.target_hashes[rows].tolist(),
    }
    write_json(job.directory / HELD_OUT_FILE, make_header("held-out") | content)


def read_held_out_split(directory: Path) -> HeldOutSplit | None:
    """Return the split of the run in `directory`, or None if it holds out no image."""
    content = _read_held_out_file(directory)
    if not content.get("rows"):
        return None
    groups = np.array(content["groups"])
    return HeldOutSplit(groups, np.isin(np.arange(len(groups)), content["rows"]))


def read_held_out_hashes(directory: Path) -> set[str]:
    """Return the content hashes of the images that the run in `directory` held out. Any other directory has none."""
    return set(_read_held_out_file(directory).get("hashes", []))


def _read_held_out_file(directory: Path) -> dict[str, list]:
    path = directory / HELD_OUT_FILE
    if not path.exists():
        return {}
    content = read_json(path)
    validate_header(content, "held-out", path)
    return content
