import pytest
import torch
from torch.nn import functional as F

from reid.losses.memory import MemoryBank


@pytest.mark.parametrize("momentum", [0.0, 0.2, 0.9])
def test_update_matches_reference_and_averages_repeated_slots(momentum):
    bank = MemoryBank(6, 4)
    bank.slots[:5] = F.normalize(torch.randn(5, 4))
    indices, features = torch.tensor([3, 0, 3, 5, 3]), F.normalize(torch.randn(5, 4))
    expected, data_pointer = bank.slots.clone(), bank.slots.data_ptr()
    for slot in set(indices.tolist()):
        moving_average = momentum * expected[slot] + (1 - momentum) * features[indices == slot].mean(0)
        expected[slot] = moving_average / moving_average.norm()
    bank.update(indices, features, torch.tensor(momentum))
    torch.testing.assert_close(bank.slots, expected)
    assert bank.slots.data_ptr() == data_pointer
