"""Check reid on a GPU: its tests, its speed against the conventional baseline, and three recipes at full size.

One call works for at most --slice-minutes, and writes every result so far to OUT/results.json. Call it again until it
exits with 0 (all passed) or 1 (a task failed); 3 means that work remains. A run resumes from its checkpoint.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from reid.utils.files import read_json, write_json, write_text

REPOSITORY = Path(__file__).resolve().parent.parent
RECIPES = ("default", "vit", "paper")
GPU_TEST_FILES = ("tests/methods/test_adaptation.py", "tests/runtime/test_second_device.py")
WORKLOAD_NAMES = ("source-step", "adaptation-step", "embedding", "embedding-bf16")
EXIT_FAILED, EXIT_UNFINISHED = 1, 3
SHUTDOWN_SECONDS, LOG_LINE_COUNT = 15, 30
DEVICE_SCRIPT = (
    "from reid.runtime.device import choose_runtime; import torch; print(choose_runtime(), torch.__version__)"
)
SMALL_SETTINGS = {
    **{"model.weights": "none", "model.height": 56, "model.width": 28, "search.splits": 1, "search.steps": 2},
    **{"search.trials": 2, "search.images": 8, "search.keep": 2, "train.steps": 2, "train.batch": 8},
    **{"adapt.steps": 2, "adapt.rounds": 1, "adapt.batch": 8},
}
SMALL_RESNET = {"model.backbone": "resnet10", "model.channels": 8}
SMALL_SETTINGS_BY_RECIPE: dict[str, dict[str, Any]] = {
    "default": SMALL_RESNET,
    "vit": {"model.options.depth": 1, "model.options.embed_dim": 48},
    "paper": {**SMALL_RESNET, "model.projection": 32, "adapt.source_batch": 8},
}


@dataclass(frozen=True)
class Task:
    name: str
    arguments: list[str]  # of the Python interpreter
    run_directory: Path | None = None  # if the task is a run, which resumes there and leaves its scores


def write_recipe(name: str, options: argparse.Namespace) -> str:
    """Write the recipe `name`, with the weights and size that `options` ask for, and return its path."""
    settings = SMALL_SETTINGS | SMALL_SETTINGS_BY_RECIPE[name] if options.small else {}
    if weights := options.vit_weights if name == "vit" else options.resnet_weights:
        settings["model.weights"] = str(weights.resolve())
    path = options.out / f"{name}.yaml"
    write_text(path, yaml.safe_dump({"base": name, "checkpoint_seconds": 20, **settings}))
    return str(path)


def list_tasks(options: argparse.Namespace) -> list[Task]:
    recipe_paths = {name: write_recipe(name, options) for name in RECIPES}
    markers = "not slow" if options.small else "slow or not slow"
    tasks = [
        Task("device", ["-c", DEVICE_SCRIPT]),
        Task("tests", ["-m", "pytest", "-q", *GPU_TEST_FILES, "-m", markers]),
    ]
    for name in WORKLOAD_NAMES:
        scale = "1" if options.small else "40"
        tasks.append(Task(name, ["tools/benchmark.py", name, "--config", recipe_paths["default"], "--scales", scale]))
    for name, recipe_path in recipe_paths.items():
        data_arguments = ["--source", str(options.source.resolve()), "--target", str(options.target.resolve())]
        run_directory = options.out / name
        arguments = ["-m", "reid", "run", "--config", recipe_path, *data_arguments, "--out", str(run_directory)]
        tasks.append(Task(name, arguments, run_directory))
    return tasks


def run_task(task: Task, log_path: Path, timeout: float) -> int | None:
    """Run `task` with its output appended to `log_path`. Return its exit status, or None after `timeout` seconds."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with log_path.open("a") as log:
        process = psutil.Popen(
            [sys.executable, *task.arguments], cwd=REPOSITORY, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        return process.wait(timeout)
    except psutil.TimeoutExpired:
        return None
    finally:
        if process.is_running():
            for descendant in [*process.children(recursive=True), process]:
                descendant.kill()
            process.wait()


def run_tasks(tasks: list[Task], output_directory: Path, seconds: float) -> dict[str, dict[str, Any]]:
    """Run those of `tasks` that have not passed, for at most `seconds`, and return the record of each by name."""
    deadline, results_path = time.monotonic() + seconds, output_directory / "results.json"
    stored_records = read_json(results_path) if results_path.exists() else {}
    records = {task.name: {"status": "pending", "seconds": 0, "attempts": 0} for task in tasks} | stored_records
    # Failed tasks are tried again last, so that they cannot use up every slice.
    for task in sorted(tasks, key=lambda task: records[task.name]["status"] == "failed"):
        record, start_time, log_path = records[task.name], time.monotonic(), output_directory / f"{task.name}.log"
        if record["status"] == "passed" or start_time >= deadline:
            continue
        exit_status = run_task(task, log_path, deadline - start_time)
        if exit_status is not None:
            record["status"] = "failed" if exit_status else "passed"
        previous_seconds = record["seconds"] if task.run_directory else 0  # other tasks start anew
        record["seconds"] = round(previous_seconds + time.monotonic() - start_time, 1)
        record["attempts"] += 1
        record["output"] = log_path.read_text(errors="replace").splitlines()[-LOG_LINE_COUNT:]
        if task.run_directory and exit_status == 0:
            record["results"] = read_json(task.run_directory / "results.json")
        write_json(results_path, records)
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="labelled crops, such as cuhk03-pair1")
    parser.add_argument("--target", type=Path, required=True, help="crops with a query and gallery, such as market1501")
    parser.add_argument("--out", type=Path, default=Path("runs/check-gpu"))
    parser.add_argument("--slice-minutes", type=float, default=10)
    parser.add_argument("--resnet-weights", type=Path, help="ImageNet ResNet-50, for a machine without a network")
    parser.add_argument("--vit-weights", type=Path, help="timm's DINOv2 ViT-B, with its config.json beside it")
    parser.add_argument("--small", action="store_true", help="tiny networks and few steps, to try this tool on a CPU")
    options = parser.parse_args()
    options.out = options.out.resolve()

    records = run_tasks(list_tasks(options), options.out, 60 * options.slice_minutes - SHUTDOWN_SECONDS)
    for name, record in records.items():
        adapted_scores = record.get("results", {}).get("adapted")
        scores = f"  mAP {adapted_scores['mAP']:.1f}, Rank-1 {adapted_scores['rank1']:.1f}" if adapted_scores else ""
        print(f"{name:16}{record['status']:8}{record['seconds']:7.0f} s{scores}")
    statuses = {record["status"] for record in records.values()}
    sys.exit(EXIT_UNFINISHED if "pending" in statuses else EXIT_FAILED if "failed" in statuses else 0)


if __name__ == "__main__":
    main()
