"""The estimate of a job's memory, made before it starts."""

import torch

from reid.models.network import Network, build_unloaded_network
from reid.run.job import Job
from reid.utils.errors import ReidError
from reid.utils.process_group import get_world_size

GIB = 2**30
FLOAT32_BYTES = 4
# The two memory banks, a round's new features, the centred copy that is clustered, and one during concatenation.
FEATURE_COPY_COUNT = 5
PARAMETER_COPY_COUNT = 4  # the weights, their gradients and Adam's two moments


def check_resources(job: Job, stage_names: list[str]) -> None:
    """Refuse a stage that the device's memory cannot hold, and a batch that is too small for the number of ranks."""
    network = build_unloaded_network(job.resolved_config.architecture).to("meta")
    available_bytes, target_image_count = job.runtime.memory_bytes, job.resolved_config.data_summary["target_images"]
    bank_bytes = FLOAT32_BYTES * FEATURE_COPY_COUNT * network.training_feature_dim * target_image_count
    if "adapt" in stage_names and bank_bytes > available_bytes:
        raise ReidError(
            f"The memory bank of {target_image_count:,} images x {network.training_feature_dim} needs "
            f"{bank_bytes / GIB:.1f} GiB, and the device has {available_bytes / GIB:.1f} GiB. "
            "Adapt on part of the target, or train with narrower features, as with `model.projection 512`."
        )
    weight_bytes = PARAMETER_COPY_COUNT * sum(parameter.nbytes for parameter in network.parameters())
    bytes_per_image = _count_activation_bytes(network) // (2 if job.runtime.bf16 else 1)
    for stage_name, batch_sizes in _get_batch_sizes(job, stage_names).items():
        for key, batch_size in batch_sizes.items():
            if batch_size < 2 * get_world_size():
                raise ReidError(
                    f"{get_world_size()} processes need two images each. Raise {key} from {batch_size}, or use fewer."
                )
        activation_bytes = bytes_per_image * sum(batch_sizes.values()) // get_world_size()
        step_bytes = weight_bytes + activation_bytes + (bank_bytes if stage_name == "adapt" else 0)
        if step_bytes > available_bytes:
            settings = " and ".join(f"{key} {batch_size}" for key, batch_size in batch_sizes.items())
            raise ReidError(
                f"A step with {settings} needs at least {step_bytes / GIB:.1f} GiB, and the device has "
                f"{available_bytes / GIB:.1f} GiB. Lower the batch, model.height and model.width, or model.channels."
            )


def _get_batch_sizes(job: Job, stage_names: list[str]) -> dict[str, dict[str, int]]:
    """Return the batch sizes of one step by setting, for each kind of step in `stage_names`."""
    adapt, batch_sizes = job.config.adapt, {}
    if {"search", "train"} & set(stage_names):
        batch_sizes["train"] = {"train.batch": job.config.train.batch}
    if "adapt" in stage_names:
        batch_sizes["adapt"] = {"adapt.batch": adapt.batch}
        if job.resolved_config.data_summary["source_images"] and adapt.source_batch:
            batch_sizes["adapt"]["adapt.source_batch"] = adapt.source_batch
    return batch_sizes


def _count_activation_bytes(meta_network: Network) -> int:
    """Return the float32 bytes per image that a forward pass saves for the backward pass."""
    parameter_ids, batch_size = set(map(id, meta_network.parameters())), 2
    saved_tensors: dict[int, torch.Tensor] = {}

    def record_tensor(tensor: torch.Tensor) -> torch.Tensor:
        base_tensor = tensor if tensor._base is None else tensor._base  # views of one tensor count once
        if id(base_tensor) not in parameter_ids:
            saved_tensors[id(base_tensor)] = base_tensor
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        meta_network(torch.empty(batch_size, 3, *meta_network.architecture.size, device="meta"))
    return sum(tensor.nbytes for tensor in saved_tensors.values()) // batch_size
