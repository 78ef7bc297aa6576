"""Density matching: policies are scored with a frozen child model, so that no trial needs any training."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reid.augment.policy import Policy
from reid.runtime.seeds import make_rng
from reid.search.controller import Controller
from reid.search.evaluator import PolicyEvaluator
from reid.search.history import TrialHistory
from reid.search.selection import filter_operations, select_greedy_mixture, select_top_k
from reid.search.space import Sampler, SearchSpace
from reid.search.tpe import TreeParzenSampler
from reid.utils.progress import show_progress

PRUNING_RANK = 6  # the child model runs only for a trial that could reach this rank
SAMPLERS: dict[str, Callable[[SearchSpace, int], Sampler]] = {"tpe": TreeParzenSampler, "controller": Controller}


@dataclass(frozen=True)
class DensityMatching:
    space: SearchSpace
    objective: str  # spread or original
    sampler_name: str
    split_count: int
    trial_count: int  # per split
    selection_count: int  # per split
    seed: int

    def search_split(self, split_index: int, evaluator: PolicyEvaluator, history_path: Path) -> list[Policy]:
        """Return the selected proposals of one split. Trials whose cost is in `history_path` are not scored again."""
        history = TrialHistory.load(history_path)
        history.allocate_splits(self.split_count)
        if not history.effects:
            history.effects = {
                name: evaluator.compute_effect(name, make_rng(self.seed, name)) for name in self.space.names
            }
        sampler_seed = int(make_rng(self.seed, "sampler", split_index).integers(2**31))
        sampler = SAMPLERS[self.sampler_name](self.space, sampler_seed)
        make_trial_rng = partial(make_rng, self.seed, f"trials of split {split_index}")

        proposals: list[Policy] = []
        costs = history.costs[split_index]
        for trial_index in show_progress(range(self.trial_count), f"Search {split_index + 1}/{self.split_count}"):
            proposal = sampler.ask()
            proposals.append(proposal)
            history.set_proposal(split_index, trial_index, proposal)
            if trial_index == len(costs):
                rng = make_trial_rng(trial_index)
                if self.objective == "original":
                    costs.append(evaluator.compute_original_cost(proposal, rng))
                else:
                    pruning_threshold = sorted(costs)[PRUNING_RANK - 1] if len(costs) >= PRUNING_RANK else math.inf
                    costs.append(evaluator.compute_spread_cost(proposal, rng, pruning_threshold))
                history.save(history_path)
            sampler.tell(costs[trial_index])

        if self.objective == "original":
            return select_top_k(proposals, costs, self.selection_count)
        # A sampler converges on one kind of proposal, and a mixture needs diverse ones too.
        rng = make_rng(self.seed, "unscored proposals", split_index)
        proposals += [self.space.sample_policy(1, rng) for _ in range(self.trial_count)]
        operation_names = filter_operations(history.effects, evaluator.margin)
        candidates = [policy.restricted(operation_names) for policy in proposals]
        return select_greedy_mixture(candidates, evaluator, self.selection_count, make_trial_rng)
