import json
import runpy
from pathlib import Path

import pytest

# It passes on its second attempt only, as a run does that resumes from a checkpoint.
RESUMING_SCRIPT = """
import pathlib, sys, time
directory = pathlib.Path(sys.argv[1])
if not directory.exists():
    directory.mkdir()
    time.sleep(600)
(directory / "results.json").write_text('{"adapted": {"mAP": 50}}')
"""


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(Path(__file__).parents[2] / "tools" / "check_gpu.py", run_name="check_gpu")


@pytest.mark.slow
def test_run_tasks_resumes_after_slice_and_records_failure(tool, tmp_path):
    tasks = [
        tool["Task"]("passing", ["-c", "print('done')"]),
        tool["Task"]("failing", ["-c", "raise SystemExit('broken')"]),
        tool["Task"]("resuming", ["-c", RESUMING_SCRIPT, str(tmp_path / "run")], tmp_path / "run"),
    ]
    first_records = tool["run_tasks"](tasks, tmp_path, 5)
    assert [record["status"] for record in first_records.values()] == ["passed", "failed", "pending"]
    records = tool["run_tasks"](tasks, tmp_path, 60)
    assert records == json.loads((tmp_path / "results.json").read_text())
    assert [(record["status"], record["attempts"]) for record in records.values()] == [
        ("passed", 1),
        ("failed", 2),
        ("passed", 2),
    ]
    assert records["failing"]["output"][-1] == "broken" and records["resuming"]["results"] == {"adapted": {"mAP": 50}}
    assert records["resuming"]["seconds"] >= first_records["resuming"]["seconds"] > 0
