"""Random streams that depend only on a seed, a label and a step.

A label is stored data: changing one changes the result of every run, resumed ones included.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def make_rng(seed: int, label: str, step: int = 0) -> np.random.Generator:
    """Return a generator that depends on nothing but the arguments, so that a resumed run draws the same numbers."""
    return np.random.default_rng([seed, zlib.crc32(label.encode()), step])


@contextmanager
def seed_torch(seed: int, label: str, step: int = 0, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device` (initial weights, dropout), and restore them afterwards."""
    generators = [torch.default_generator]
    if device and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    elif device and device.type == "mps":
        generators.append(torch.mps._get_default_mps_generator())
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(int(make_rng(seed, f"torch {label}", step).integers(2**32)))
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
