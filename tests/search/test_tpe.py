import numpy as np

from reid.search.space import SearchSpace
from reid.search.tpe import TreeParzenSampler


def test_ask_converges_to_proposal_of_lowest_cost():
    space = SearchSpace(dict.fromkeys(["Blur", "Invert", "Haze", "Rotate"], 1), sub_policy_count=1, operation_count=1)
    sampler, costs = TreeParzenSampler(space, seed=0), []
    for _ in range(60):
        step = sampler.ask().sub_policies[0].operations[0]
        costs.append(abs(step.magnitude - 0.7) if step.name == "Haze" else 1)
        sampler.tell(costs[-1])
    assert np.mean(costs[-20:]) < np.mean(costs[:10]) and min(costs) < 0.05
