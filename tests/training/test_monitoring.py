"""Periodic scores, TensorBoard's events, the progress report, and SIGTERM."""

import itertools
import logging
import os
import signal
import subprocess
import sys

import pytest
import torch
from process_helpers import TIMEOUT_SECONDS, find_free_port, wait_for_file
from run_helpers import SMALL_PAPER_OVERRIDES

from reid import pipeline
from reid.training import loop
from reid.training.metrics import read_metrics
from reid.training.step import train_step
from reid.utils import progress

pytestmark = pytest.mark.slow

# Runs the command line. Rank 0 appends one character per started step to the file that the first argument names.
SIGTERM_SCRIPT = """
import os, pathlib, sys
from reid.cli.main import main
from reid.training import loop

train_step, marker_path = loop.train_step, pathlib.Path(sys.argv.pop(1))

def count_and_train(*arguments):
    if os.environ["RANK"] == "0":
        with marker_path.open("a") as stream:
            stream.write(".")
    return train_step(*arguments)

loop.train_step = count_and_train
main()
"""


def read_model_bytes(directory):
    return [path.read_bytes() for path in sorted(directory.glob("*.safetensors"))]


def read_events(directory):
    """Return (stage, tag, step, value) for each scalar that TensorBoard's reader finds."""
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    reader = EventMultiplexer().AddRunsFromDirectory(str(directory / "tensorboard")).Reload()
    return sorted(
        (stage, tag, event.step, event.value)
        for stage, tags in reader.Runs().items()
        for tag in tags["scalars"]
        for event in reader.Scalars(stage, tag)
    )


def read_expected_events(directory):
    return sorted(
        (row["stage"], f"{key}/{row['test']}" if "test" in row else key, row["step"], torch.tensor(float(value)).item())
        for row in read_metrics(directory / "metrics.jsonl")
        for key, value in row.items()
        if key not in ("stage", "step", "test")
    )


@pytest.mark.parametrize("base", ["cpu", "paper"])
def test_periodic_evaluation_changes_no_weight_and_ends_at_final_scores(base, source, target, make_recipe, tmp_path):
    recipe = make_recipe(base, SMALL_PAPER_OVERRIDES | {"report.pictures": False, "adapt.steps": 5})
    results = pipeline.run(source, target, tmp_path / "plain", config=recipe)
    overrides = {"evaluate.interval_steps": 2}
    assert pipeline.run(source, target, tmp_path / "scored", config=recipe, overrides=overrides) == results
    assert read_model_bytes(tmp_path / "scored") == read_model_bytes(tmp_path / "plain")
    rows = read_metrics(tmp_path / "scored/metrics.jsonl")
    assert [row for row in rows if "mAP" not in row] == read_metrics(tmp_path / "plain/metrics.jsonl")
    curve = {(row["stage"], row["step"]): row["mAP"] for row in rows if "mAP" in row}
    assert list(curve) == [("train", 2), ("train", 4), ("adapt", 2), ("adapt", 4), ("adapt", 5)]
    assert [curve["train", 4], curve["adapt", 5]] == [results["source_only"]["mAP"], results["adapted"]["mAP"]]
    assert 'alt="mAP: Adaptation"' in (tmp_path / "scored/report.html").read_text(encoding="utf-8")


def test_tensorboard_has_values_of_metrics_file_after_resume(target, make_recipe, tmp_path, monkeypatch, caplog):
    pytest.importorskip("tensorboard")
    settings = {"adapt.steps": 6, "checkpoint_seconds": 0, "evaluate.interval_steps": 1, "report.pictures": False}
    recipe, step_numbers = make_recipe("cpu", settings), itertools.count(1)

    def interrupt_sixth_step(*arguments):
        if next(step_numbers) == 6:  # the checkpoint is from step 3, so the rows of two steps are repeated
            raise KeyboardInterrupt
        return train_step(*arguments)

    monkeypatch.setattr(loop, "train_step", interrupt_sixth_step)
    with pytest.raises(KeyboardInterrupt):
        pipeline.adapt(target, tmp_path, config=recipe)
    assert read_events(tmp_path) == read_expected_events(tmp_path)
    checkpoint_scores = pipeline.evaluate(tmp_path / "checkpoint-adapt.pt", target)
    assert checkpoint_scores["queries_scored"] == 16

    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", -1)
    with caplog.at_level(logging.INFO, "reid"):
        pipeline.adapt(target, tmp_path)
    events = read_events(tmp_path)
    assert events == read_expected_events(tmp_path)
    assert {"mAP/target", "rate", "clusters", "camera"} <= {tag for _, tag, _, _ in events}
    assert [step for _, tag, step, _ in events if tag == "mAP/target"] == [1, 2, 3, 4, 5, 6]
    first_report = next(message for message in caplog.messages if message.startswith("adapt:") and "left" in message)
    assert first_report.startswith("adapt: 4/6, ") and ", loss " in first_report


def test_sigterm_during_every_step_loses_no_step(source, target, recipe, finished_run, run_cli, tmp_path, monkeypatch):
    def terminate_and_train(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return train_step(*arguments)

    monkeypatch.setattr(loop, "train_step", terminate_and_train)
    arguments = "run", "--source", source, "--target", target, "--out", tmp_path, "--config", recipe
    for stage_name, step_count in (("child-1", 2), ("train", 4), ("adapt", 4)):
        for step in range(1, step_count + 1):
            status, _, stderr = run_cli(*arguments)
            assert status == 143 and f"{stage_name}: saved a checkpoint at step {step} of" in stderr
            assert stderr.endswith("Stopped by SIGTERM. Run the same command to continue.\n")
    assert run_cli(*arguments)[0] == 0 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert read_model_bytes(tmp_path) == read_model_bytes(finished_run.directory)
    assert read_metrics(tmp_path / "metrics.jsonl") == read_metrics(finished_run.directory / "metrics.jsonl")


@pytest.mark.skipif(sys.platform != "linux", reason="torchrun is supported on Linux")
def test_sigterm_to_torchrun_saves_every_started_step(source, make_recipe, tmp_path):
    (script := tmp_path / "script.py").write_text(SIGTERM_SCRIPT)
    recipe = make_recipe("cpu", {"train.steps": 10**5, "evaluate.interval_steps": 7})
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    arguments = [tmp_path / "steps", "train", "--source", source, "--out", tmp_path / "run", "--config", recipe]
    command = [sys.executable, "-m", "torch.distributed.run", *options, script, *arguments]
    with subprocess.Popen(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}, stderr=subprocess.PIPE, text=True
    ) as agent:
        try:
            wait_for_file(tmp_path / "run/metrics.jsonl", agent)
        finally:
            agent.terminate()
        _, stderr = agent.communicate(timeout=TIMEOUT_SECONDS)
    assert torch.load(tmp_path / "run/checkpoint-train.pt")["step"] == len((tmp_path / "steps").read_text())
    assert "Stopped by SIGTERM" in stderr
