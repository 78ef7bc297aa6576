"""Settings and assertions for the tests of whole runs."""

import torch
from safetensors.torch import load_file

# The tiny settings leave these at the full size of the recipe `paper`.
SMALL_PAPER_OVERRIDES = {"model.projection": 16, "adapt.source_batch": 8, "search.identities": 8}


def assert_same_run(first_directory, second_directory):
    for name in ("source.safetensors", "model.safetensors"):
        torch.testing.assert_close(
            load_file(first_directory / name), load_file(second_directory / name), rtol=0, atol=0
        )
    for name in ("policy.json", "metrics.jsonl", "results.json"):
        assert (first_directory / name).read_text() == (second_directory / name).read_text()


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("[!.]*")}
