import json

import pytest

from reid.augment.policy import Policy, Step, SubPolicy
from reid.utils.errors import ReidError


def test_policy_load_and_save_round_trip_version_1_file(tmp_path):
    operations = [{"name": "blur", "probability": 0.5, "magnitude": 0.25}]
    content = {"format": "reid-policy", "version": 1, "sub_policies": [{"operations": operations, "weight": 2}]}
    (tmp_path / "old.json").write_text(json.dumps(content))
    Policy.load(tmp_path / "old.json").save(tmp_path / "new.json")
    assert Policy.load(tmp_path / "new.json") == Policy((SubPolicy((Step("Blur", 0.5, 0.25),), 2),))


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ('"Invert"', '"Invret"', "Did you mean 'Invert'"),
        ('"probability": 1', '"probability": 50', "from 0 to 1"),
        ('"magnitude"', '"level"', "must contain"),
        ('"weight": 1.0', '"weight": 0', "weight 0"),
        ('"version": 1', '"version": 2', "Upgrade"),
        ('"version": 1', '"version": "1"', "as a number"),
        ("}", "", "not valid JSON"),
    ],
)
def test_policy_load_reports_cause_for_invalid_file(valid_text, invalid_text, message, tmp_path):
    path = tmp_path / "policy.json"
    Policy((SubPolicy((Step("Invert", 1, 0),)),)).save(path)
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    with pytest.raises(ReidError, match=message):
        Policy.load(path)


def test_policy_restricted_and_scaled_return_expected_magnitudes():
    policy = Policy((SubPolicy((Step("Blur", 1, 0.4), Step("Haze", 1, 0.8))),))

    def get_magnitudes(derived_policy):
        return {step.name: step.magnitude for step in derived_policy.sub_policies[0].operations}

    assert get_magnitudes(policy.restricted(["Haze"])) == {"Haze": 0.8}
    assert get_magnitudes(policy.scaled(2)) == {"Blur": 0.8, "Haze": 1}
    assert get_magnitudes(policy.scaled({"Blur": 0.5})) == {"Blur": 0.2, "Haze": 0.8}
