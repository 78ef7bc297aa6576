"""Properties that both built-in adaptation methods must have."""

from functools import partial

import numpy as np
import pytest
import torch

from reid.models.embedding import embed_batches
from reid.training.schedule import Schedule
from reid.training.step import build_forward, build_optimizer, train_step

METHOD_NAMES = ("camera_aware", "exemplar")
INVARIANCES = ("exemplar", "camera", "neighbourhood")
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")


@pytest.mark.parametrize("method_name", METHOD_NAMES)
@pytest.mark.parametrize("disabled_invariance", INVARIANCES)
def test_forward_omits_loss_of_disabled_invariance(make_method, method_name, disabled_invariance, rng):
    method = make_method(method_name, **{disabled_invariance: False})
    losses, _ = method(method.load_batch(method.begin_round(0, 2, rng).batch_indices[0], rng))
    assert set(losses) == set(INVARIANCES) - {disabled_invariance} and all(loss.isfinite() for loss in losses.values())


def test_imprint_weights_classifies_source_identities(make_method):
    method = make_method("exemplar", source_batch=8)
    source_task = method.source.eval()
    source_task.imprint_weights(method.network)
    features = embed_batches(method.network, source_task.store.iter_batches())
    predictions = source_task.compute_logits(features - features.mean(0)).argmax(1).numpy()
    assert np.mean(predictions == source_task.store.labels) > 0.9


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_begin_round_updates_state_in_place(make_method, method_name, rng):
    method = make_method(method_name, source_batch=8)
    data_pointers = [tensor.data_ptr() for tensor in method.state_dict().values()]
    method.begin_round(0, 2, rng)
    assert [tensor.data_ptr() for tensor in method.state_dict().values()] == data_pointers


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_train_step_reads_no_tensor_value_on_host(make_method, make_store, method_name, rng):
    """Meta tensors hold no values, so reading one, or a shape that depends on one, raises."""
    method = make_method(method_name, source_batch=8, batch=128)
    indices = method.begin_round(0, 1, rng).batch_indices[0]
    method.to("meta")
    method.target, method.source.store = make_store(device="meta"), make_store(labelled=True, device="meta")
    losses = train_step(method.train(), torch.optim.SGD(method.parameters()), method.load_batch(indices, rng))
    assert set(losses) == {*INVARIANCES, "cross_entropy", "circle"} and all(loss.is_meta for loss in losses.values())


@requires_gpu
@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_train_step_never_synchronises_on_gpu(make_method, method_name, rng):
    method = make_method(method_name, device="cuda", source_batch=8)
    batch_indices = method.begin_round(0, 3, rng).batch_indices
    optimizer = build_optimizer(method, Schedule(4, 2, "adam", 1e-3, 1, 0, 0, "cosine"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [train_step(method.train(), optimizer, method.load_batch(indices, rng)) for indices in batch_indices]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite() for loss in losses[-1].values())


@pytest.mark.parametrize(
    ("device", "backend"),
    [pytest.param("cpu", "aot_eager", marks=pytest.mark.slow), pytest.param("cuda", "inductor", marks=requires_gpu)],
)
def test_build_forward_compiles_to_one_graph_that_matches_eager_mode(make_method, device, backend, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    outcomes = []
    for compiled in (False, True):
        method, rng = make_method("camera_aware", device=device, norm_group=8), np.random.default_rng(0)
        method.network.bf16 = False
        batch_indices, forward = method.begin_round(0, 3, rng).batch_indices, build_forward(method, compiled)
        optimizer = torch.optim.SGD(method.parameters(), 1e-3)
        losses = [
            train_step(method.train(), optimizer, method.load_batch(indices, rng), forward) for indices in batch_indices
        ]
        float_state = {key: value for key, value in method.state_dict().items() if value.is_floating_point()}
        outcomes.append([losses, float_state])
    torch.testing.assert_close(*outcomes, atol=5e-3, rtol=5e-3)
