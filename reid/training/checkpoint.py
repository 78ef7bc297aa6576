"""Checkpoints: the state from which an interrupted training resumes exactly."""

import io
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reid.models.training_checkpoint import read_training_checkpoint
from reid.training.method import Method
from reid.training.metrics import MetricsRow
from reid.utils.files import make_header, write_bytes


@dataclass
class TrainState:
    """The next step, the remaining batches of its round, and the metrics so far."""

    step: int = 0
    batch_indices: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), dtype=np.int64))
    history: list[MetricsRow] = field(default_factory=list)
    recent_losses: list[dict[str, Tensor]] = field(default_factory=list)  # of each step since the last logged one


def save_checkpoint(path: Path, method: Method, optimizer: torch.optim.Optimizer, state: TrainState) -> None:
    content = {
        **make_header("checkpoint"),
        "method": method.state_dict(),
        "optimizer": optimizer.state_dict()["state"],
        "step": state.step,
        "batch_indices": torch.tensor(state.batch_indices),
        "history": state.history,
        "recent_losses": state.recent_losses,
        "architecture": asdict(method.network.architecture),  # with which --model takes a checkpoint
    }
    stream = io.BytesIO()  # if torch wrote the file, its error would not name a full disk
    torch.save(content, stream)
    write_bytes(path, stream.getbuffer())


def load_checkpoint(path: Path, method: Method, optimizer: torch.optim.Optimizer) -> TrainState:
    content = read_training_checkpoint(path)
    method.load_state_dict(content["method"])
    optimizer.load_state_dict({**optimizer.state_dict(), "state": content["optimizer"]})
    recent_losses = [
        {name: loss.to(method.network.device) for name, loss in losses.items()} for losses in content["recent_losses"]
    ]
    return TrainState(content["step"], content["batch_indices"].numpy(), content["history"], recent_losses)
