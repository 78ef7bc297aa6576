import numpy as np
import pytest

from reid.config.loading import apply_overrides, load_config
from reid.run.calibration import UnitCosts
from reid.run.duration import DurationModel
from reid.run.sizing import MAX_SEARCH_FRACTION, BudgetError, size_by_data, size_by_time

COSTS = UnitCosts(0.5, 0.3, embedded_image=2e-3, scored_image=3e-3, augmented_image=2e-4, feature_pair=1e-8)


def make_model(stage_names, target_image_count=3000):
    return DurationModel(COSTS, stage_names, target_image_count, test_image_count=4000)


def summarize(source_images, target_images):
    return {"source_images": source_images, "source_identities": 2, "target_images": target_images, "target_cameras": 2}


def test_size_by_data_covers_min_epochs_and_never_lowers_steps():
    config = load_config("cpu")
    small, large = (size_by_data(config, summarize(count, count), ()) for count in (100, 64_000))
    assert small == config
    assert (large.train.steps, large.adapt.steps) == (5 * 64_000 // 64, 9 * 64_000 // 32)


def test_size_by_data_keeps_fixed_steps():
    sized = size_by_data(load_config("cpu"), summarize(64_000, 64_000), {"adapt.steps"})
    assert (sized.train.steps, sized.adapt.steps) == (5000, 1000)


@pytest.mark.parametrize("recipe", ["paper", "paper-cpu", "demo"])
def test_size_by_data_keeps_steps_of_reference_recipes(recipe):
    assert size_by_data(load_config(recipe), summarize(10**6, 10**6), ()) == load_config(recipe)


@pytest.mark.parametrize("seed", range(8))
def test_size_by_time_uses_budget_without_exceeding_it(seed):
    rng = np.random.default_rng(seed)
    stage_names = [["search", "train", "adapt"], ["model_search", "adapt"], ["adapt"], ["train"]][seed % 4]
    model, seconds = make_model(stage_names, int(rng.integers(100, 10_000))), float(10 ** rng.uniform(2.8, 4.5))
    config = size_by_time(load_config("cpu"), model, seconds, ())
    assert seconds - model.estimate_round() - 2 <= model.estimate_total(config) <= seconds


def test_size_by_time_limits_search_and_keeps_step_ratio():
    model = make_model(["search", "train", "adapt"])
    config = size_by_time(load_config("cpu"), model, 400, ())
    assert model.estimate_search(config) <= MAX_SEARCH_FRACTION * 400 < model.estimate_search(load_config("cpu"))
    assert config.train.steps / config.adapt.steps == pytest.approx(600 / 1000, abs=0.01)


def test_size_by_time_skips_search_that_exceeds_its_fraction():
    model = make_model(["model_search", "adapt"])
    assert [size_by_time(load_config("cpu"), model, seconds, ()).search.trials for seconds in (90, 9000)] == [0, 300]


def test_size_by_time_spends_remainder_on_steps_that_are_not_fixed():
    model, fixed_keys = make_model(["search", "train", "adapt"]), {"train.steps", "adapt.rounds", "search.trials"}
    config = size_by_time(load_config("cpu"), model, 3000, fixed_keys)
    assert (config.train.steps, config.adapt.rounds, config.search.trials) == (600, 10, 300)
    assert model.estimate_total(config) == pytest.approx(3000, abs=1)


def test_size_by_time_reports_duration_of_shortest_run():
    model, config = make_model(["adapt"]), load_config("cpu")
    with pytest.raises(BudgetError) as error:
        size_by_time(config, model, 5, ())
    shortest_config = apply_overrides(config, {"adapt.steps": 10, "adapt.rounds": 1, "adapt.norm_images": 256})
    assert error.value.required_seconds == model.estimate_total(shortest_config)
