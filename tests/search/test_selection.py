from types import SimpleNamespace

import numpy as np

from reid import Policy, Step, SubPolicy
from reid.search.evaluator import OperationEffect
from reid.search.image_statistics import DomainDistance
from reid.search.selection import filter_operations, select_greedy_mixture, select_top_k


def make_proposal(name, magnitude):
    return Policy((SubPolicy((Step(name, 1, magnitude),)),))


def get_first_step(policy):
    return policy.sub_policies[0].operations[0]


def test_select_top_k_keeps_one_proposal_per_set_of_operations():
    proposals = [make_proposal(*choice) for choice in (("Blur", 0.1), ("Haze", 0.1), ("Blur", 0.2), ("Zoom", 0.1))]
    assert select_top_k(proposals, [2, 3, 1, 4], 2) == [proposals[2], proposals[1]]


def test_select_greedy_mixture_covers_each_camera_and_excludes_policy_above_max_loss_increase():
    """Two of the target's three cameras add 0.2 to every statistic, and the third 0.8."""
    source, target = np.zeros((6, 6)), np.repeat([0.2, 0.2, 0.8], 6).reshape(3, 6)
    evaluator = SimpleNamespace(
        domain_distance=DomainDistance(source, target),
        compute_statistics=lambda policy, rng: source + get_first_step(policy).magnitude,
        compute_relative_loss_increase=lambda policy, rng: float(get_first_step(policy).name == "Invert"),
        margin=0.4,
    )
    weak_proposals = [make_proposal("Haze", magnitude) for magnitude in (0.2, 0.21, 0.22)]
    strong_proposal, high_loss_proposal = make_proposal("Haze", 0.75), make_proposal("Invert", 0.8)
    proposals = [high_loss_proposal, *weak_proposals, strong_proposal]
    selected_proposals = select_greedy_mixture(proposals, evaluator, 3, np.random.default_rng)
    assert set(selected_proposals) == {*weak_proposals[:2], strong_proposal}
    assert select_greedy_mixture([high_loss_proposal], evaluator, 3, np.random.default_rng) == []


def test_filter_operations_accepts_loss_increase_up_to_twice_the_margin():
    loss_increases = {"Zoom": 0.1, "Blur": 0.7, "Invert": 0.9}
    effects = {name: OperationEffect(loss_increase, 0, 0, 0) for name, loss_increase in loss_increases.items()}
    assert filter_operations(effects, 0.4) == ["Zoom", "Blur"]
