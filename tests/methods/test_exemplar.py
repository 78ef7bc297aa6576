import pytest
import torch

from reid.models.embedding import embed_batches


def test_begin_round_initialises_memory_and_schedules_momentum_and_neighbourhood_loss(make_method, rng):
    method = make_method("exemplar")
    for progress in (0, 0.05, 0.1, 0.5):
        batch_indices = method.begin_round(progress, 1, rng).batch_indices
        if progress == 0:
            torch.testing.assert_close(method.memory.slots, embed_batches(method.network, method.target.iter_batches()))
        losses, _ = method.train()(method.load_batch(batch_indices[0], rng))
        epoch = 60 * progress  # ECN's schedules are stated in epochs, of which it has 60
        assert (losses["neighbourhood"] > 0) == (epoch > 5)
        assert method.momentum.item() == pytest.approx(0.01 * epoch)
