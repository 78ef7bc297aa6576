"""The commands of docs/video.md, run as written and with the shipped recipes."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_video_page_commands_link_drawn_people(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/video.md").read_text(encoding="utf-8")
    for line in re.findall(r"^\$ reid (.*)", page, re.MULTILINE):
        status, output, errors = run_cli(*shlex.split(line))
        assert status == 0, errors
        if line.startswith(("draw-videos", "extract-crops videos/gate")):
            assert output in page
    command = [sys.executable, ROOT / "tools/score_links.py", "videos/identities.csv", "links.csv"]
    assert float(re.match(r"F1 ([\d.]+)", subprocess.check_output(command, text=True))[1]) > 0.7
