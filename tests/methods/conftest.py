from types import SimpleNamespace

import pytest
import torch

from reid.augment.operations import OPERATIONS
from reid.augment.policy import Policy, Step, SubPolicy
from reid.run.builders import build_adaptation
from reid.runtime.device import Runtime

ALL_OPERATIONS_POLICY = Policy(tuple(SubPolicy((Step(name, 1, 0.5),)) for name in OPERATIONS))


@pytest.fixture
def make_method(make_network, make_store, make_tiny_config):
    """Return a function that builds an adaptation method on generated stores. Its keywords are `adapt` settings."""

    def build_method(method_name, device="cpu", **adapt_settings):
        adapt_settings |= {"method": method_name, "policy_share": 1}
        overrides = {f"adapt.{key}": value for key, value in adapt_settings.items()}
        runtime = Runtime(torch.device(device), bf16=device != "cpu")
        source = make_store(labelled=True, device=device)
        job_stub = SimpleNamespace(
            config=make_tiny_config(**overrides, **{"train.erasing": 0.5}),
            runtime=runtime,
            inputs=SimpleNamespace(source=source, styled_images=None),
            source=source,
            target=make_store(device=device),
        )
        network = make_network().to_device(runtime.device, runtime.bf16)
        return build_adaptation(job_stub, network, ALL_OPERATIONS_POLICY, ALL_OPERATIONS_POLICY)

    return build_method
