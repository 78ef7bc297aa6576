"""Run every stage on one device: `python run_on_device.py DEVICE SOURCE TARGET RECIPE OUTPUT_DIRECTORY`."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from reid import Model, pipeline
from reid.augment.operations import OPERATIONS
from reid.runtime.device import use_deterministic_algorithms
from reid.training.step import train_step

device, source, target, recipe, output_directory = sys.argv[1:]
if device == "simulated":
    import simulated_device

    device_tensor, host_tensor = torch.ones(2, device=simulated_device.DEVICE), torch.ones(2)
    for invalid_operation in (
        lambda: device_tensor + host_tensor,
        lambda: host_tensor.index_select(0, device_tensor.long()),
        device_tensor.numpy,
    ):
        with pytest.raises((RuntimeError, TypeError)):
            invalid_operation()

deterministic_flags = set()


def record_flag_and_train(*arguments):
    deterministic_flags.add(torch.are_deterministic_algorithms_enabled())
    return train_step(*arguments)


overrides = {
    "device": device,
    "deterministic": True,
    "search.names": list(OPERATIONS),
    "checkpoint_seconds": 0,
    "evaluate.target_statistics": True,
}
with patch("reid.training.loop.train_step", record_flag_and_train):
    results = pipeline.run(source, target, output_directory, config=recipe, overrides=overrides)

device_model, host_model = (Model(Path(output_directory, "model.safetensors"), name) for name in (device, "cpu"))
paths = sorted(Path(target, "query").iterdir())
with use_deterministic_algorithms():
    cosines = (device_model.embed(paths) * host_model.embed(paths)).sum(1)
summary = {
    "mAP": results["adapted"]["mAP"],
    "min_cosine": float(cosines.min()),
    "device": device_model.network.device.type,
    "is_deterministic_in_job": deterministic_flags == {True},
    "is_deterministic_after_job": torch.are_deterministic_algorithms_enabled(),
}
print(json.dumps(summary))
