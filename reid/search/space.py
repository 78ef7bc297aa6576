"""The policies that a search may propose, and the interface of a sampler."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reid.augment.operations import OPERATIONS, SPATIAL
from reid.augment.policy import Policy, Step, SubPolicy, check_number, normalize_operation_name

Choice = tuple[str, float, float]  # an operation, its probability, and its magnitude as a fraction of its range


class Sampler(Protocol):
    """Optuna's ask-and-tell interface. Proposals depend only on the seed, the costs and the library's version."""

    def ask(self) -> Policy: ...

    def tell(self, cost: float) -> None: ...


@dataclass(frozen=True)
class SearchSpace:
    """A proposal has `sub_policy_count` sub-policies of `operation_count` slots, each of which takes one `Choice`."""

    max_magnitudes: Mapping[str, float]  # by operation name
    sub_policy_count: int
    operation_count: int
    spatial_count: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.max_magnitudes)

    @property
    def slot_count(self) -> int:
        return self.sub_policy_count * self.operation_count

    def get_slot_names(self, slot: int) -> list[str]:
        """Return the operations allowed in `slot`.

        The first `spatial_count` slots of a sub-policy take the spatial operations, and the others the remaining ones.
        """
        if not self.spatial_count:
            return self.names
        is_spatial_slot = slot % self.operation_count < self.spatial_count
        return [name for name in self.names if (name in SPATIAL) == is_spatial_slot] or self.names

    def build_policy(self, choices: Sequence[Choice]) -> Policy:
        """Return a policy with one sub-policy for every `operation_count` consecutive `choices`."""
        steps = [
            Step(name, round(probability, 3), round(fraction * self.max_magnitudes[name], 3))
            for name, probability, fraction in choices
        ]
        starts = range(0, len(steps), self.operation_count)
        return Policy(tuple(SubPolicy(tuple(steps[start : start + self.operation_count])) for start in starts))

    def sample_policy(self, proposal_count: int, rng: np.random.Generator) -> Policy:
        """Return the concatenation of `proposal_count` uniformly random proposals."""
        names = [str(rng.choice(self.get_slot_names(slot))) for slot in range(proposal_count * self.slot_count)]
        return self.build_policy([(name, rng.random(), rng.random()) for name in names])


def parse_max_magnitudes(entries: Iterable[object]) -> dict[str, float]:
    """Parse the `entries` of `search.names`: names, or `{name: maximum magnitude}`. With none, take all operations."""
    max_magnitudes: dict[str, float] = {}
    for entry in list(entries) or OPERATIONS:
        for name, max_magnitude in entry.items() if isinstance(entry, Mapping) else [(entry, 1.0)]:
            check_number(max_magnitude, f"The range of {name} in search.names", 1)
            max_magnitudes[normalize_operation_name(name)] = max_magnitude
    return max_magnitudes
