"""The display names and the order of results, shared by the command line and the report."""

from collections.abc import Mapping
from typing import Any

from reid.utils.text import sort_naturally

SCORE_NAMES = {
    "mAP": "mAP",
    "rank1": "Rank-1",
    "rank5": "Rank-5",
    "rank10": "Rank-10",
    "rank20": "Rank-20",
    "mINP": "mINP",
}
MODEL_NAMES = {
    "source_test": "On the source's test split",
    "source_only": "Source only",
    "target_statistics": "With target statistics",
    "adapted": "Adapted",
}
DIAGNOSTIC_NAMES = {
    "cross_camera": "Neighbours from another camera",
    "view_agreement": "Neighbours kept in another view",
    "clusters": "Clusters",
    "outliers": "Images in no cluster",
    "stability": "Stability of the clusters",
    "dimensions": "Effective dimensions",
}


def get_baseline_name(fingerprints: Mapping[str, str], *, has_policy: bool, has_searched: bool) -> str:
    """Return the name of the model that a run adapts, from the `fingerprints` of the run's inputs."""
    if "model" in fingerprints:
        return "Starting model"  # which may have been adapted before
    if "source" not in fingerprints:
        return "Starting weights"
    if has_searched:
        return "Source, policy searched for the target"
    return "Source, given policy" if has_policy else MODEL_NAMES["source_only"]


def get_named_scores(results: Mapping[str, Any], baseline_name: str) -> dict[str, Any]:
    """Return the scores in `results`, the content of results.json, keyed by display name."""
    names = MODEL_NAMES | {"source_only": baseline_name}
    for key in results:
        if key.startswith("source_test_"):
            source_number = key.rpartition("_")[2]
            names[key] = f"On the test split of source {source_number}"
    test_scores = {f"On the test set {name}": scores for name, scores in results.get("tests", {}).items()}
    return {name: results[key] for key, name in names.items() if key in results} | test_scores


def get_camera_columns(table: dict[str, dict[str, float]]) -> list[str]:
    """Return the sorted cameras that occur as a column in any row of the mAP `table`."""
    return sort_naturally({camera for row in table.values() for camera in row})
