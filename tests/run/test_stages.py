import pytest

from reid import pipeline
from reid.search import density_matching
from reid.search.history import TrialHistory


@pytest.mark.parametrize("sampler", ["tpe", "controller"])
@pytest.mark.slow
def test_search_policy_resumes_exactly_after_interruption(source, target, sampler, tmp_path, monkeypatch, make_recipe):
    def run_search(name):
        settings = {"search.sampler": sampler, "search.trials": 13, "search.splits": 2, "report.pictures": False}
        return pipeline.search(source, target, out=tmp_path / name, config=make_recipe("cpu", settings))

    def save_and_interrupt(history, path, save_history=TrialHistory.save):
        save_history(history, path)
        trial_count = sum(map(len, history.costs))
        if trial_count in (12, 13, 20):
            raise KeyboardInterrupt

    expected_policy = run_search("uninterrupted")
    monkeypatch.setattr(TrialHistory, "save", save_and_interrupt)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_search("interrupted")
    assert run_search("interrupted") == expected_policy and not list(tmp_path.rglob("policy.png"))
    assert (tmp_path / "interrupted/search.json").read_text() == (tmp_path / "uninterrupted/search.json").read_text()


@pytest.mark.slow
def test_search_policy_rescores_changed_proposals_after_sampler_upgrade(source, recipe, tmp_path, monkeypatch):
    def run_search(name):
        for file_name in ("policy.json", "results.json"):  # as if it had been interrupted after the last trial
            (tmp_path / name / file_name).unlink(missing_ok=True)
        pipeline.search(source, out=tmp_path / name, config=recipe, overrides={"report.pictures": False})
        return TrialHistory.load(tmp_path / name / "search.json")

    old_history, build_sampler = run_search("resumed"), density_matching.SAMPLERS["tpe"]
    monkeypatch.setitem(density_matching.SAMPLERS, "tpe", lambda space, seed: build_sampler(space, seed + 1))
    new_history = run_search("resumed")
    assert new_history == run_search("new")
    assert new_history.proposals != old_history.proposals and new_history.costs != old_history.costs
