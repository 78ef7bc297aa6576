"""Kill a small run at random moments, resume it each time, and compare its weights with an uninterrupted run's."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from reid.data.synthetic import SOURCE_CAMERAS, TARGET_CAMERAS, generate_domain

SETTINGS = "model.channels 4 model.height 32 model.width 16 search.trials 150 train.batch 16 checkpoint_seconds 0"
STAGE_OUTPUT_FILES = {"search": "policy.json", "train": "source.safetensors", "adapt": "model.safetensors"}


def start_run(directory: Path, run_name: str) -> subprocess.Popen[str]:
    """Return the process once it has opened its job, since a kill during the imports would test nothing."""
    arguments = ["--source", directory / "source", "--target", directory / "target", "--out", directory / run_name]
    command = [sys.executable, "-m", "reid", "run", "--config", "demo", *arguments, *SETTINGS.split()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    for line in process.stderr:
        if line.startswith("Running on"):
            break
    return process


def get_current_stage(run_directory: Path) -> str:
    """Return the first stage whose output file is missing, or `later` if all exist."""
    return next((stage for stage, name in STAGE_OUTPUT_FILES.items() if not (run_directory / name).exists()), "later")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, kill_counts = random.Random(arguments.seed), Counter()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        generate_domain(directory / "source", SOURCE_CAMERAS, 20, 0, images_per_camera=3, seed=0)
        generate_domain(directory / "target", TARGET_CAMERAS, 20, 5, images_per_camera=3, seed=0)
        process, start_time = start_run(directory, "uninterrupted"), time.monotonic()
        process.communicate()
        run_seconds = time.monotonic() - start_time
        for _ in range(arguments.kills):
            process = start_run(directory, "killed")
            time.sleep(rng.uniform(0, 3 * run_seconds / arguments.kills))
            process.kill()
            process.communicate()
            kill_counts[get_current_stage(directory / "killed")] += 1
        start_run(directory, "killed").communicate()
        expected_model = (directory / "uninterrupted/model.safetensors").read_bytes()
        is_identical = (directory / "killed/model.safetensors").read_bytes() == expected_model
    print(f"Kills by stage: {dict(kill_counts)}. The weights are {'the same' if is_identical else 'DIFFERENT'}.")
    sys.exit(not is_identical)


if __name__ == "__main__":
    main()
