"""Time each part of the product on generated data, at a typical size and at ten times that.

The baseline is the conventional implementation: per-image Pillow transforms in a DataLoader, an eager model (float32,
or mixed precision on a GPU) and a full sort. Each measurement runs in a new process, whose peak memory is reported.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
from workloads import WORKLOADS, WorkloadOptions

from reid.cli.process import tune_process

MEMORY_POLL_SECONDS = 0.05


class Measurement(NamedTuple):
    size_label: str
    seconds: float
    peak_gib: float
    note: str


def measure_workload(name: str, is_baseline: bool, options: WorkloadOptions) -> Measurement | None:
    """Time the workload `name` in this process. Return None if `is_baseline` and the workload has no baseline."""
    tune_process()
    workload = WORKLOADS[name](options)
    prepare_task = workload.prepare_baseline if is_baseline else workload.prepare_reid
    if not prepare_task:
        return None
    peak_bytes, process, stop_event = 0, psutil.Process(), threading.Event()

    def poll_memory() -> None:
        nonlocal peak_bytes
        while not stop_event.wait(MEMORY_POLL_SECONDS):
            peak_bytes = max(peak_bytes, process.memory_info().rss)

    with workload.exit_stack:
        task = prepare_task()
        threading.Thread(target=poll_memory, daemon=True).start()
        start_time = time.perf_counter()
        result = task()
        seconds = time.perf_counter() - start_time
        stop_event.set()
        peak_gib = max(peak_bytes, process.memory_info().rss) / 2**30
        return Measurement(workload.size_label, seconds, peak_gib, workload.describe_result(result))


def format_row(name: str, measurement: Measurement, baseline: Measurement | None) -> str:
    baseline_cells = " | | "
    if baseline:
        baseline_cells = (
            f"{baseline.seconds:.2f} | {baseline.peak_gib:.1f} | {baseline.seconds / measurement.seconds:.1f}"
        )
    size_label, seconds, peak_gib, note = measurement
    return f"| {name} | {size_label} | {seconds:.2f} | {peak_gib:.1f} | {baseline_cells} | {note} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10], help="multiples of the typical size")
    parser.add_argument("--config", default="cpu", help="the recipe whose network and input size are timed")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown_names)}")

    print("| Work | Size | Seconds | Peak GiB | Baseline seconds | Baseline GiB | Ratio | |\n" + "|---" * 8 + "|")
    tune_process()  # workers inherit its environment variable, which torch reads when it creates its first tensor
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in arguments.names or WORKLOADS:
            for scale in arguments.scales:
                options = WorkloadOptions(arguments.config, scale, Path(directory))
                measurement, baseline = (
                    pool.submit(measure_workload, name, is_baseline, options).result() for is_baseline in (False, True)
                )
                print(format_row(name, measurement, baseline), flush=True)


if __name__ == "__main__":
    main()
