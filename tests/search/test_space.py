import pytest

from reid.run.builders import build_search_space
from reid.search.density_matching import SAMPLERS


@pytest.mark.parametrize("sampler_name", SAMPLERS)
def test_ask_respects_spatial_slots_and_max_magnitudes(sampler_name, make_tiny_config):
    settings = {"search.names": "[Blur: 0.5, Haze, Zoom]", "search.operations": 3, "search.spatial": 1}
    sampler = SAMPLERS[sampler_name](build_search_space(make_tiny_config(**settings)), 0)
    steps = []
    for _ in range(25):
        steps += sampler.ask().sub_policies[0].operations
        sampler.tell(1.0)
    assert [step.name == "Zoom" for step in steps] == [True, False, False] * 25
    assert 0.4 < max(step.magnitude for step in steps if step.name == "Blur") <= 0.5
