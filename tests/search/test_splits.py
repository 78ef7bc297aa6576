import numpy as np

from reid.search.splits import split_each_identity


def test_split_each_identity_holds_out_40_percent(rng):
    labels = np.repeat(np.arange(4), [10, 5, 2, 1])
    training_indices, held_out_indices = split_each_identity(labels, 100, rng)
    assert not set(training_indices) & set(held_out_indices)
    assert np.bincount(labels[training_indices]).tolist() == [6, 3, 1]
    assert np.bincount(labels[held_out_indices]).tolist() == [4, 2, 1]
