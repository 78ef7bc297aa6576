"""Conversion of data stored in earlier format versions to the current ones.

The functions change neither their arguments nor any file. This module imports neither torch nor pydantic.
"""

import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Settings that a run directory may lack, with the values that give the behaviour from before they existed.
ADDED_RUN_SETTINGS: dict[str, Any] = {
    "data.source_layout": "",
    "data.target_layout": "",
    "loss.name": "none",
    "loss.weight": 1.0,
    "minutes": 0.0,
    "train.min_epochs": 0.0,
    "adapt.min_epochs": 0.0,
    "adapt.frozen_layers": 0,
    "adapt.round_steps": [],
    "adapt.norm_images": 2048,
    "adapt.held_out": 0.0,
    "adapt.clusters.rule": "dbscan",
    "train.layer_decay": 1.0,
    "adapt.layer_decay": 1.0,
    "loss.triplet_weight": 0.0,
    "loss.triplet_margin": 0.3,
    "evaluate.interval_steps": 0,
}
CHECKPOINT_1_BUFFER_NAMES = {
    "cluster_of": "pseudo_labels",
    "proxy_of": "proxy_labels",
    "neighbours_on": "neighbourhood_weight",
}
FAISS_HEADER = struct.Struct("<4siq")  # type code, feature dimension, row count
FAISS_FLAT_TYPE_CODE = b"IxFI"
VERSION_1_TUNED_RESULT_COUNT = 10  # the only result count that version 1 tuned an approximate index for


class MigratedIndex(NamedTuple):
    """The content of an index directory in the current format."""

    header: Mapping[str, Any]
    items: np.ndarray
    features: np.ndarray | None  # exact features (N, D), or None if the vector file is already in the current format


def migrate_index(
    header: Mapping[str, Any],
    items: np.ndarray,
    map_faiss_file: Callable[[], np.ndarray],
    read_probe_count: Callable[[np.ndarray], int],
) -> MigratedIndex:
    """Return the index with the stored `header` and `items` in the current format.

    For the current version, both are returned as they are, so that a memory map is not read. Version 1 always stored a
    faiss file: `map_faiss_file` returns its bytes as uint8, and `read_probe_count` returns the `nprobe` in such bytes.
    """
    if header["version"] > 1:
        return MigratedIndex(header, items, None)
    migrated_header = {**header, "version": 2, "origins": [""]}
    faiss_content = map_faiss_file()
    features = _view_flat_index_features(faiss_content)
    if features is None:
        migrated_header["probe_counts"] = {VERSION_1_TUNED_RESULT_COUNT: read_probe_count(faiss_content)}
    return MigratedIndex(migrated_header, _migrate_version_1_items(items), features)


def _view_flat_index_features(faiss_content: np.ndarray) -> np.ndarray | None:
    """Return a view (N, D) of the features in `faiss_content`, or None if it is not a serialised flat index."""
    type_code, feature_dim, row_count = FAISS_HEADER.unpack_from(faiss_content.data)
    if type_code != FAISS_FLAT_TYPE_CODE:
        return None
    byte_count = row_count * feature_dim * np.dtype(np.float32).itemsize
    feature_bytes = faiss_content[len(faiss_content) - byte_count :]  # a flat index ends with its raw rows
    return feature_bytes.view(np.float32).reshape(row_count, feature_dim)


def _migrate_version_1_items(items: np.ndarray) -> np.ndarray:
    """Return the byte strings `items` (N, 3) as a structured array (N,) in which the fields added since are unknown."""
    stored_fields = [(name, items.dtype) for name in ("paths", "ids", "cameras")]
    added_fields = [("tracks", "S1"), ("hashes", "S1"), ("times", "f8"), ("origins", "i4")]
    migrated_items = np.zeros(len(items), dtype=[*stored_fields, *added_fields])
    migrated_items["paths"], migrated_items["ids"], migrated_items["cameras"] = items.T
    migrated_items["times"] = np.nan
    return migrated_items


def migrate_embeddings(arrays: Mapping[str, np.ndarray], row_count: int) -> dict[str, np.ndarray]:
    """Return the `arrays` of an embeddings file with `row_count` rows, with defaults for those that version 2 added.

    The defaults also apply to a version-2 file that omits these arrays.
    """
    defaults = {
        "tracks": np.full(row_count, ""),
        "hashes": np.full(row_count, ""),
        "times": np.full(row_count, np.nan),
        "norms": np.ones(row_count, dtype=np.float32),
        "origin": np.array(""),
    }
    return {**defaults, **arrays}


def migrate_run_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the flattened `settings` of a run directory, so that none is taken from the current recipes."""
    return ADDED_RUN_SETTINGS | dict(settings)


def get_legacy_target_settings(run_record: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that read a run's target as its release may have, or none if that release needs none.

    Releases before 0.3 read a target's subdirectories as giving no cameras, where a layout is now required or inferred.
    """
    is_legacy = run_record["versions"].get("reid", "").startswith(("0.1.", "0.2."))
    if is_legacy and "target" in run_record and Path(run_record["target"]).is_dir():
        return {"data.target_pattern": "(?P<track>)"}  # matches every path and yields no label
    return {}


def migrate_checkpoint(content: Mapping[str, Any]) -> dict[str, Any]:
    """Version 2 renames three buffers of the adaptation methods, and `table` to `batch_indices`.

    In any version, `recent_losses` and `architecture` may be absent.
    """
    migrated = {"recent_losses": [], "architecture": None, **content}
    if content["version"] < 2:
        migrated["method"] = {
            CHECKPOINT_1_BUFFER_NAMES.get(key, key): value for key, value in content["method"].items()
        }
        migrated["batch_indices"] = migrated.pop("table")
    return migrated


def migrate_table_rows(rows: list[Any], first_seed: int) -> list[Any]:
    """Complete an ablation's `rows`. Those that list no seeds have consecutive ones from the run's `first_seed`."""
    migrated_rows = []
    for row in rows:
        seeds = list(range(first_seed, first_seed + len(row["mAP"]["values"])))
        migrated_rows.append({"settings": {}, "seed_count": len(seeds), "seeds": seeds, **row})
    return migrated_rows


def migrate_search_record(content: Mapping[str, Any]) -> dict[str, Any]:
    """Before version 3, a cost cannot be attributed to a proposal. In version 1, the effects have another scale."""
    migrated = dict(content)
    if content["version"] < 3:
        migrated |= {"costs": [], "proposals": []}
    if content["version"] < 2:
        migrated["effects"] = {}
    return migrated
