from pathlib import Path

import pytest

import reid

PROGRAM = """
from reid.config.loading import load_config

config = load_config()
step_count: int = config.train.steps
config.train.stpes
config.adapt.proxies.temprature
text: str = config.adapt.clusters.eps
"""


@pytest.mark.slow
def test_mypy_reports_misspelt_and_mistyped_settings(tmp_path, monkeypatch):
    mypy_api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(Path(reid.__file__).parent.parent)
    (program_path := tmp_path / "program.py").write_text(PROGRAM)
    report, _, _ = mypy_api.run(["--cache-dir", str(tmp_path), "--follow-imports", "silent", str(program_path)])
    errors = [line for line in report.splitlines() if ": error: " in line]
    assert len(errors) == 3
    assert '"TrainConfig" has no attribute "stpes"' in errors[0]
    assert '"ProxiesConfig" has no attribute "temprature"' in errors[1]
    assert 'expression has type "float", variable has type "str"' in errors[2]
