"""Selection of the proposals that form the final policy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from reid.augment.policy import Policy
from reid.search.evaluator import OperationEffect, PolicyEvaluator

MAX_MARGIN_MULTIPLE = 2  # limits the loss increase of a single proposal or operation in a mixture


def filter_operations(effects: Mapping[str, OperationEffect], margin: float) -> list[str]:
    """Return the operations whose own loss increase is acceptable; a low probability would hide it in the mean."""
    max_loss_increase = MAX_MARGIN_MULTIPLE * margin
    return [name for name, effect in effects.items() if effect.relative_loss_increase <= max_loss_increase]


def select_top_k(proposals: Sequence[Policy], costs: Sequence[float], count: int) -> list[Policy]:
    """Return the `count` proposals of lowest cost, at most one per set of operations, since samplers converge."""
    best_by_operations: dict[frozenset[str], Policy] = {}
    for index in np.argsort(costs, kind="stable").tolist():
        sub_policies = proposals[index].sub_policies
        names = frozenset(step.name for sub_policy in sub_policies for step in sub_policy.operations)
        best_by_operations.setdefault(names, proposals[index])
    return list(best_by_operations.values())[:count]


def select_greedy_mixture(
    proposals: Sequence[Policy],
    evaluator: PolicyEvaluator,
    count: int,
    make_proposal_rng: Callable[[int], np.random.Generator],
) -> list[Policy]:
    """Greedily add up to `count` proposals that minimise the mixture's domain distance within the evaluator's margin.

    The individually best proposals are mild and similar. Diverse ones, each too narrow or too strong alone, match the
    target's statistics more closely together, and train a better model. If all exceed the margin, none is selected.
    """
    statistics = np.stack(
        [evaluator.compute_statistics(policy, make_proposal_rng(index)) for index, policy in enumerate(proposals)]
    )
    selected_indices: list[int] = []
    loss_increases: list[float] = []
    remaining_indices = list(range(len(proposals)))

    def compute_mixture_distance(index: int) -> float:
        return evaluator.domain_distance(statistics[[*selected_indices, index]])

    while remaining_indices and len(selected_indices) < count:
        for index in sorted(remaining_indices, key=compute_mixture_distance):
            remaining_indices.remove(index)
            loss_increase = evaluator.compute_relative_loss_increase(proposals[index], make_proposal_rng(index))
            mean_loss_increase = np.mean([*loss_increases, loss_increase])
            if loss_increase <= MAX_MARGIN_MULTIPLE * evaluator.margin and mean_loss_increase <= evaluator.margin:
                selected_indices.append(index)
                loss_increases.append(loss_increase)
                break
    return [proposals[index] for index in selected_indices]
