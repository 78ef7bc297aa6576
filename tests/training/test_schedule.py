import pytest

from reid.training.schedule import Schedule


def test_get_rate_factor_warms_up_then_follows_cosine():
    schedule = Schedule(100, 1, "adam", 1, 1, 0, warmup_fraction=0.1, decay="cosine")
    assert [schedule.get_rate_factor(step) for step in (0, 50, 100)] == pytest.approx([0.1, 0.5, 0])


def test_get_rate_factor_drops_for_last_third_with_step_decay():
    schedule = Schedule(60, 1, "sgd", 1, 1, 0, warmup_fraction=0, decay="step")
    assert [schedule.get_rate_factor(step) for step in (0, 39, 40)] == pytest.approx([1, 1, 0.1])


@pytest.mark.parametrize(("step_count", "round_count"), [(10, 3), (3, 10), (12, 4), (1, 1)])
def test_get_round_lengths_covers_every_step_once(step_count, round_count):
    round_lengths = Schedule(step_count, round_count, "adam", 1, 1, 0, 0, "cosine").get_round_lengths()
    steps = [first_step + offset for first_step, length in round_lengths.items() for offset in range(length)]
    assert steps == list(range(step_count))
    assert len(round_lengths) == min(step_count, round_count)


def test_resized_rounds_cover_their_planned_parts_of_rate_curve():
    planned = Schedule(40, 4, "adam", 1, 1, 0, warmup_fraction=0.2, decay="cosine")
    resized = Schedule(40, 4, "adam", 1, 1, 0, warmup_fraction=0.2, decay="cosine", round_steps=(20, 10, 5, 1))
    assert (resized.total_step_count, resized.get_round_lengths()) == (36, {0: 20, 20: 10, 30: 5, 35: 1})
    for step, planned_step in [(0, 0), (4, 2), (20, 10), (23, 13), (31, 22), (35, 30)]:
        assert resized.get_rate_factor(step) == pytest.approx(planned.get_rate_factor(planned_step))
