"""A second torch device, `simulated`, that computes on the CPU but has a GPU's restrictions.

Mixing its tensors with host tensors raises, as does `.numpy()`. It has no float64 or complex types, like MPS, and
under deterministic algorithms it refuses the operations that CUDA refuses.

Importing this module registers the device for the rest of the process, so tests do that in a subprocess.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
COPY_OPERATIONS = {aten.copy_, aten._to_copy}
# These accept index tensors on the host.
INDEX_OPERATIONS = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
UNSUPPORTED_DTYPES = {torch.float64, torch.complex64, torch.complex128}
NONDETERMINISTIC_OPERATIONS = {
    aten.median.dim,
    aten._adaptive_avg_pool2d_backward.default,
    aten.grid_sampler_2d_backward.default,
    aten.histc.default,
}

_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
operation_count = 0


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host_tensor):
        if host_tensor.dtype in UNSUPPORTED_DTYPES:
            raise TypeError(f"the simulated device has no {host_tensor.dtype}")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            host_tensor.shape,
            host_tensor.stride(),
            host_tensor.storage_offset(),
            dtype=host_tensor.dtype,
            device=DEVICE,
        )
        tensor.host_tensor = host_tensor
        return tensor

    def __repr__(self):
        return f"SimulatedTensor({self.host_tensor})"

    def __deepcopy__(self, memo):
        copy = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        if isinstance(self, torch.nn.Parameter):
            copy._is_param = True
        return copy

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, *args, **kwargs or {})


def run_operation(operation, *args, **kwargs):
    global operation_count
    operation_count += 1
    check_operation(operation, args, kwargs)
    wrappers = {id(leaf.host_tensor): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, SimulatedTensor)}
    host_args, host_kwargs = tree_map(to_host, (args, kwargs))
    result = operation(*host_args, **host_kwargs)
    is_host_result = (kwargs.get("device") or DEVICE).type == "cpu" or (
        operation.overloadpacket is aten.copy_ and not isinstance(args[0], SimulatedTensor)
    )
    if is_host_result:
        return result

    def wrap_tensor(value):
        if not isinstance(value, torch.Tensor):
            return value
        return wrappers[id(value)] if operation._schema.is_mutable and id(value) in wrappers else SimulatedTensor(value)

    return tree_map(wrap_tensor, result)


def to_host(value):
    if isinstance(value, SimulatedTensor):
        return value.host_tensor
    return torch.device("cpu") if isinstance(value, torch.device) else value


def check_operation(operation, args, kwargs):
    if torch.are_deterministic_algorithms_enabled() and operation in NONDETERMINISTIC_OPERATIONS:
        raise RuntimeError(f"{operation} does not have a deterministic implementation")
    if operation.overloadpacket in COPY_OPERATIONS:
        return
    checked_args = (args[0], *args[2:]) if operation.overloadpacket in INDEX_OPERATIONS else args
    for leaf in tree_leaves((checked_args, kwargs)):
        if isinstance(leaf, torch.Tensor) and not isinstance(leaf, SimulatedTensor) and leaf.ndim:
            raise RuntimeError(f"{operation} expected all tensors on {DEVICE}, but found one on {leaf.device}")


# Factory functions have no tensor argument to dispatch on, so they arrive here.
_library = torch.library.Library("_", "IMPL")
_library.fallback(run_operation, "PrivateUse1")
torch.__future__.set_swap_module_params_on_conversion(True)
