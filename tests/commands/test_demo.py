import json

import pytest


@pytest.mark.slow
def test_demo_improves_on_both_baselines(run_cli, tmp_path):
    assert run_cli("demo", "--out", tmp_path)[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["adapted"]["mAP"] > 5 + max(results["source_only"]["mAP"], results["target_statistics"]["mAP"])
    assert results["verdict"]["outcome"] == "improved"
