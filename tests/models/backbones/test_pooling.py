import torch

from reid.models.backbones.pooling import pool_gem
from reid.models.network import pool_stripes


def test_exported_gem_matches_definition_and_is_finite_in_float16(monkeypatch):
    maps = torch.randn(2, 4, 7, 3) * torch.tensor([0, 0.01, 1, 5000]).view(4, 1, 1)
    expected = maps.double().clamp(min=1e-6).pow(3).mean((2, 3), keepdim=True).pow(1 / 3).float()
    expected_stripes = {pooling: pool_stripes(maps, 3, pooling) for pooling in ("gem", "average")}
    torch.testing.assert_close(pool_gem(maps, 3), expected)
    assert pool_gem(maps.half(), 3).isinf().any()

    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    torch.testing.assert_close(pool_gem(maps, 3), expected)
    torch.testing.assert_close(pool_gem(maps.half(), 3).float(), expected, rtol=0.01, atol=1e-5)
    for pooling, stripes in expected_stripes.items():
        torch.testing.assert_close(pool_stripes(maps, 3, pooling), stripes, rtol=1e-4, atol=1e-3)
