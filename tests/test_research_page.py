"""The commands of docs/research.md, run on generated images with a tiny network."""

import re
import shlex
from pathlib import Path

import pytest
from run_helpers import SMALL_PAPER_OVERRIDES

PAGE = Path(__file__).parent.parent / "docs/research.md"


@pytest.mark.slow
def test_research_page_commands_succeed(source, target, make_recipe, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    replacements = {
        "cuhk03-pair1": source,
        "market-quarter": target,
        "cpu": make_recipe("cpu"),
        "paper-cpu": make_recipe("paper-cpu", SMALL_PAPER_OVERRIDES),
    }
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)).splitlines():
        status, _, stderr = run_cli(*(replacements.get(word, word) for word in shlex.split(line)[1:]))
        assert status == 0, (line, stderr)
    line_counts = [
        len(Path(f"runs/{name}.csv").read_text().splitlines()) for name in ("paper/ablation", "sweeps/sweep")
    ]
    assert line_counts == [1 + 8, 1 + 6]
    assert Path("runs/eps/sweep.csv").read_text().endswith(",2\n")
    assert "Source, policy searched for the target" in Path("runs/watched/model-card.md").read_text(encoding="utf-8")
