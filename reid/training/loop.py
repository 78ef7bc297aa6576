"""The one training loop."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from reid.models.network import Network
from reid.runtime import distributed
from reid.runtime.device import to_device
from reid.runtime.seeds import make_rng, seed_torch
from reid.runtime.termination import defer_sigterm
from reid.training.checkpoint import TrainState, load_checkpoint, save_checkpoint
from reid.training.method import Method
from reid.training.metrics import MetricsRow, get_losses, write_metrics
from reid.training.schedule import Schedule, ScheduleAdjuster
from reid.training.step import build_forward, build_optimizer, train_step
from reid.training.tensorboard_log import TensorBoardLog
from reid.utils.errors import ReidError
from reid.utils.logger import logger
from reid.utils.progress import MutableRange, show_progress
from reid.utils.signals import SIGTERM_EXIT_STATUS

LOG_INTERVAL_STEPS = 20


@dataclass(frozen=True)
class PeriodicEvaluation:
    """Scores that are logged every `interval_steps` and after the last step. Training never reads them."""

    interval_steps: int
    score_network: Callable[[Network], list[MetricsRow]]


def fit_method(
    method: Method,
    schedule: Schedule,
    seed: int,
    stage_name: str,
    *,
    checkpoint_path: Path | None = None,
    metrics_path: Path | None = None,
    tensorboard_directory: Path | None = None,
    evaluation: PeriodicEvaluation | None = None,
    compiled: bool = False,
    checkpoint_seconds: float = 60,
    adjust_schedule: ScheduleAdjuster | None = None,
) -> Network:
    """Train `method` to the end of `schedule`, from `checkpoint_path` if that exists, and return the final network.

    `stage_name` is also the label of the random streams. `adjust_schedule` is called before each round. On SIGTERM,
    the current step is finished and saved, and the process exits.
    """
    optimizer, device = build_optimizer(method, schedule), method.network.device
    state = TrainState()
    if checkpoint_path and checkpoint_path.exists():
        state = load_checkpoint(checkpoint_path, method, optimizer)
        logger.info(f"{stage_name}: resuming at step {state.step} of {schedule.total_step_count}.")
    forward, round_lengths = build_forward(method, compiled), schedule.get_round_lengths()
    rate_factors, steps = _make_rate_factors(schedule, device), MutableRange(state.step, schedule.total_step_count)
    last_checkpoint_time, set_up_seconds = time.monotonic(), 0.0

    with defer_sigterm() as has_received_sigterm, closing(TensorBoardLog(tensorboard_directory)) as tensorboard_log:
        for step in show_progress(
            steps, stage_name, initial_count=state.step, get_status=lambda: _format_latest_loss(state.history)
        ):
            rng, logged_row_count = make_rng(seed, stage_name, step), len(state.history)
            if step in round_lengths:
                if adjust_schedule:
                    schedule = adjust_schedule(schedule, list(round_lengths).index(step), set_up_seconds)
                    round_lengths, rate_factors = schedule.get_round_lengths(), _make_rate_factors(schedule, device)
                    steps.stop = schedule.total_step_count
                set_up_start_time = time.monotonic()
                with seed_torch(seed, f"{stage_name} round", step, device):
                    new_round = method.begin_round(schedule.get_progress(step), round_lengths[step], rng)
                # GPUs sum in no fixed order, so the ranks' set-ups can differ slightly. All continue from rank 0's.
                new_round = distributed.broadcast_object(new_round)
                distributed.broadcast_tensors(method.buffers())
                set_up_seconds += time.monotonic() - set_up_start_time
                state.batch_indices = new_round.batch_indices
                if new_round.metrics:
                    state.history.append({"step": step, **new_round.metrics})

            for group in optimizer.param_groups:
                group["lr"].copy_(rate_factors[step] * group["peak_lr"])
            with seed_torch(seed, stage_name, step, device):
                batch = method.train().load_batch(state.batch_indices[0], rng)
                state.recent_losses.append(train_step(method, optimizer, batch, forward))
            state.step, state.batch_indices = step + 1, state.batch_indices[1:]

            is_last_step, is_checkpoint_due = state.step == steps.stop, False
            if state.step % LOG_INTERVAL_STEPS == 0 or not len(state.batch_indices):
                learning_rate = schedule.learning_rate * schedule.get_rate_factor(step)
                mean_losses = _average_losses(state.recent_losses, method, stage_name, state.step)
                state.history.append({"step": state.step, "rate": learning_rate, **mean_losses})
                state.recent_losses.clear()
                _average_norm_statistics(method)
                is_interval_over = time.monotonic() - last_checkpoint_time >= checkpoint_seconds
                is_checkpoint_due = distributed.broadcast_object(is_interval_over or is_last_step)
            if evaluation and (state.step % evaluation.interval_steps == 0 or is_last_step):
                state.history += _evaluate_step(method, evaluation, seed, stage_name, state.step)
            if metrics_path and len(state.history) > logged_row_count:
                write_metrics(metrics_path, stage_name, state.history)
                tensorboard_log.write(state.history)

            is_terminating = has_received_sigterm()
            if is_terminating and state.recent_losses:
                _average_losses(state.recent_losses, method, stage_name, state.step)  # refuses a diverged state
                _average_norm_statistics(method)
            if checkpoint_path and (is_checkpoint_due or is_terminating):
                save_checkpoint(checkpoint_path, method, optimizer, state)
                last_checkpoint_time = time.monotonic()
            if is_terminating:
                logger.warning(f"{stage_name}: saved a checkpoint at step {state.step} of {steps.stop}.")
                raise SystemExit(SIGTERM_EXIT_STATUS)

    network = _finalize_network(method, seed, stage_name, steps.stop)
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise _make_divergence_error(stage_name, steps.stop, "a weight or a BatchNorm statistic")
    return network


def _finalize_network(method: Method, seed: int, stage_name: str, step: int) -> Network:
    with seed_torch(seed, stage_name, step, method.network.device):  # recomputing norm statistics runs dropout
        return method.finalize_network(make_rng(seed, stage_name, step))


def _evaluate_step(
    method: Method, evaluation: PeriodicEvaluation, seed: int, stage_name: str, step: int
) -> list[MetricsRow]:
    """Score the network that would be saved if training ended at `step`, and then restore `method` in place."""
    saved_state = {key: tensor.clone() for key, tensor in method.state_dict().items()}
    _average_norm_statistics(method)
    rows = evaluation.score_network(_finalize_network(method, seed, stage_name, step))
    method.train().load_state_dict(saved_state)
    for row in rows:
        logger.info(f"{stage_name}: step {step}, mAP {row['mAP']:.2f} on {row['test']}")
    return [{"step": step, **row} for row in rows]


def _format_latest_loss(history: list[MetricsRow]) -> str:
    row = next((row for row in reversed(history) if "rate" in row), None)
    return f"loss {sum(get_losses(row).values()):.3f}" if row else ""


def _make_rate_factors(schedule: Schedule, device: torch.device) -> Tensor:
    """Return the factor of each step on `device`, so that setting the learning rate needs no transfer."""
    return to_device(torch.tensor(list(map(schedule.get_rate_factor, range(schedule.total_step_count)))), device)


def _average_norm_statistics(method: Method) -> None:
    """The updates of running statistics are linear, so averaging over the ranks now equals doing so at every step."""
    distributed.average_tensors(
        buffer for name, buffer in method.named_buffers() if name.endswith(("running_mean", "running_var"))
    )


def _average_losses(
    step_losses: list[dict[str, Tensor]], method: Method, stage_name: str, step_count: int
) -> dict[str, float]:
    """Return the mean of each loss, or raise if a loss or a weight is not finite. This synchronises with the host."""
    loss_names = list(step_losses[0])
    values = torch.stack([torch.stack(list(losses.values())) for losses in step_losses]).cpu()
    diverged_rows = values[(~values.isfinite()).any(1)]
    if len(diverged_rows):
        # Only the first such step shows the cause: after it the weights, and so all losses, are NaN.
        names = [name for name, value in zip(loss_names, diverged_rows[0], strict=True) if not value.isfinite()]
        raise _make_divergence_error(stage_name, step_count, f"the loss '{', '.join(names)}'")
    if not torch.nn.utils.get_total_norm(method.parameters()).isfinite():
        raise _make_divergence_error(stage_name, step_count, "a weight")
    return dict(zip(loss_names, values.mean(0).tolist(), strict=True))


def _make_divergence_error(stage_name: str, step_count: int, cause: str) -> ReidError:
    return ReidError(
        f"{stage_name} stopped by step {step_count}: {cause} became NaN or infinite. The last good checkpoint is kept. "
        "Lower the rate or that loss's weight, in a new --out directory."
    )
