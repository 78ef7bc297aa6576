import pytest

from reid import pipeline
from reid.config.loading import load_config
from reid.models.network import Network
from reid.run import duration
from reid.run.calibration import UnitCosts
from reid.run.duration import DurationModel


def test_estimate_total_counts_images_that_adaptation_embeds(target, model_path, make_recipe, tmp_path, monkeypatch):
    """With a cost of 1 per embedded image and no other, the estimate is the number of images in evaluation mode."""
    forward, image_counts = Network.forward, []

    def count_and_forward(network, images, *style):
        if network.is_fused and not network.training:
            image_counts.append(len(images))
        return forward(network, images, *style)

    monkeypatch.setattr(Network, "forward", count_and_forward)
    monkeypatch.setattr("reid.run.planning.measure_unit_costs", lambda *_: UnitCosts(0, 0, 1, 1, 0, 0))
    for name in (
        "NORM_STATISTICS_COST",
        "CLUSTERING_SECONDS_PER_IMAGE",
        "DECODING_SECONDS_PER_IMAGE",
        "REPORT_SECONDS",
    ):
        monkeypatch.setattr(duration, name, 0)
    recipe = make_recipe(changes={"adapt.rounds": 3})
    pipeline.adapt(target, tmp_path, model=model_path, config=recipe)
    model = DurationModel(UnitCosts(0, 0, 1, 1, 0, 0), ["adapt"], target_image_count=48, test_image_count=32)
    divergence_check_count = 48
    assert model.estimate_total(load_config(recipe)) == sum(image_counts) - divergence_check_count


def test_scale_pixels_keeps_cost_of_starting_model():
    model = DurationModel(UnitCosts(0, 0.4, 0.01, 0.01, 0, 0), ["adapt"], 1000, 500)
    scaled_model = model.scale_pixels(0.25)
    assert scaled_model.costs.adaptation_step == pytest.approx(0.1)
    assert scaled_model.estimate_round(scaled_model.baseline_pixel_ratio) == pytest.approx(model.estimate_round())
