from collections import Counter

import numpy as np
import pytest

from reid.data.samplers import sample_pk_batches, sample_shuffled_batches


@pytest.mark.parametrize("group_sizes", [[5, 9, 4, 6, 7, 8], [1, 2], [3, 1, 30]])
def test_sample_pk_batches_balances_labels_for_any_group_sizes(group_sizes, rng):
    labels = rng.permutation(np.concatenate([np.repeat(np.arange(len(group_sizes)), group_sizes), [-1, -1]]))
    instance_groups = sample_pk_batches(labels, 9, 16, 4, rng).reshape(-1, 4)
    assert all(
        len(set(labels[instances])) == 1 and len(set(instances)) == min(4, group_sizes[labels[instances[0]]])
        for instances in instance_groups
    )
    assert Counter(labels[instance_groups[:, 0]]) == dict.fromkeys(range(len(group_sizes)), 36 // len(group_sizes))


def test_sample_shuffled_batches_covers_all_indices_before_repeating(rng):
    assert sorted(sample_shuffled_batches(np.arange(17), 3, 16, rng).ravel()[:17]) == list(range(17))
