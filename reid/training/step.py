"""One training step, its optimizer, and its forward pass: eager, compiled or distributed."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from reid.training.method import Batch, Method
from reid.training.schedule import Schedule
from reid.utils.process_group import get_world_size

Forward = Callable[[Batch], tuple[dict[str, Tensor], Tensor]]

TOKEN_PARAMETER_NAMES = ("pos_embed", "cls_token", "reg_token")  # AdamW decays neither these nor biases and norms


def build_forward(method: Method, compiled: bool) -> Forward:
    """Return the forward pass of `method`. On one GPU, `compiled` also captures both passes as CUDA graphs."""
    is_cuda = method.network.device.type == "cuda"
    module: nn.Module = method
    if get_world_size() > 1:
        parameters = inspect.signature(nn.parallel.DistributedDataParallel).parameters
        option = "forward_sync_buffers" if "forward_sync_buffers" in parameters else "broadcast_buffers"  # torch < 2.13
        options: dict[str, Any] = {option: False}
        module = nn.parallel.DistributedDataParallel(method, **options)
    if not compiled:
        return module
    return torch.compile(module, dynamic=False, mode="reduce-overhead" if is_cuda and get_world_size() == 1 else None)


def train_step(
    method: Method, optimizer: torch.optim.Optimizer, batch: Batch, forward: Forward | None = None
) -> dict[str, Tensor]:
    """Run one update on `batch`, and return its losses by name, still on the device."""
    optimizer.zero_grad()
    losses, features = method(batch) if forward is None else forward(batch)
    loss_values = torch.stack(list(losses.values()))  # a copy: a CUDA graph overwrites its outputs at the next step
    loss_values.sum().backward()
    optimizer.step()
    with torch.no_grad():
        method.after_step(batch, features.detach())
    return dict(zip(losses, loss_values.detach(), strict=True))


def build_optimizer(method: Method, schedule: Schedule) -> torch.optim.Optimizer:
    """Return the optimizer, whose groups each hold their `peak_lr` and a tensor `lr` that the loop overwrites."""
    backbone = method.network.backbone
    rate_factors = dict.fromkeys(backbone.parameters(), 1.0)
    for distance, parameters in enumerate(reversed(backbone.group_parameters_by_depth())):
        rate_factors |= dict.fromkeys(parameters, schedule.layer_decay**distance)
    # Checkpoints store the optimizer's state by position, with the backbone's parameters first.
    named_parameters = sorted(method.named_parameters(), key=lambda item: item[1] not in rate_factors)
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for name, parameter in named_parameters:
        if parameter.requires_grad:
            is_weight_matrix = parameter.ndim > 1 and not name.endswith(TOKEN_PARAMETER_NAMES)
            has_weight_decay = is_weight_matrix or schedule.optimizer != "adamw"
            rate_factor = rate_factors.get(parameter, schedule.head_rate_factor)
            groups.setdefault((rate_factor, has_weight_decay), []).append(parameter)
    parameter_groups = [
        {
            "params": parameters,
            "peak_lr": schedule.learning_rate * rate_factor,
            "lr": torch.zeros((), device=method.network.device),
            "weight_decay": schedule.weight_decay if has_weight_decay else 0.0,
        }
        for (rate_factor, has_weight_decay), parameters in groups.items()
    ]
    if schedule.optimizer != "sgd":
        return torch.optim.Adam(parameter_groups, decoupled_weight_decay=schedule.optimizer == "adamw", fused=True)
    return torch.optim.SGD(parameter_groups, momentum=0.9, nesterov=True, fused=True)
