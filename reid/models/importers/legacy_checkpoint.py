"""Checkpoints in the format of torch before 1.6: five consecutive pickles, and then the raw storages.

The pickles hold a magic number, a protocol version, system information, the saved object, and the order of the
storages. Each storage is an 8-byte element count followed by its elements.
"""

import io
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from reid.models.importers.restricted_pickle import Global, load_restricted_pickle, to_key

MAGIC_NUMBER, PROTOCOL_VERSION = 0x1950A86A20F9469CFC6C, 1001
COUNT_BYTES = 8
MAX_DIMENSION_COUNT, MAX_PAIR_COUNT = 8, 10**6
DTYPE_BY_STORAGE_TYPE = {
    f"{module}.{name}Storage": dtype
    for module in ("torch", "torch.cuda")
    for name, dtype in {
        **{"Double": torch.float64, "Float": torch.float32, "Half": torch.float16, "BFloat16": torch.bfloat16},
        **{"Long": torch.int64, "Int": torch.int32, "Short": torch.int16, "Char": torch.int8},
        **{"Byte": torch.uint8, "Bool": torch.bool},
    }.items()
}
# Values that checkpoints hold beside the weights, such as a score or the training arguments. They are read as None.
IGNORED_NAMES = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "_codecs.encode", "argparse.Namespace", "torch.Size", "torch.device"),
    *(f"{module}.{name}" for module in ("__builtin__", "builtins") for name in ("set", "bytes", "dict", "list")),
)


def read_legacy_checkpoint(content: bytes) -> Any:
    """Return the saved object. Malformed content raises ValueError, TypeError, LookupError or OverflowError."""
    stream, reader = io.BytesIO(content), _CheckpointReader(len(content))
    magic_number, version, system = (load_restricted_pickle(stream, {}) for _ in range(3))
    if magic_number != MAGIC_NUMBER or version != PROTOCOL_VERSION:
        raise ValueError("its header is not that of a PyTorch checkpoint")
    if not isinstance(system, dict) or system.get("little_endian") is not True:
        raise ValueError("its data is not little-endian")
    saved_object = load_restricted_pickle(stream, reader.constructors, reader.load_storage)
    keys = load_restricted_pickle(stream, {})
    if not isinstance(keys, list) or sorted(map(to_key, keys)) != sorted(reader.storages):
        raise ValueError("its list of storages does not match its tensors")
    for storage in (reader.storages[to_key(key)] for key in keys):
        element_count = int.from_bytes(stream.read(COUNT_BYTES), "little")
        if element_count != len(storage) or stream.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
            raise ValueError("a storage is truncated, or has another size than was declared")
    return saved_object


class _CheckpointReader:
    """Allocates each storage when it is first referred to, within the size of the file, to be filled afterwards."""

    def __init__(self, file_size: int) -> None:
        self.unallocated_bytes, self.pair_count = file_size, 0
        self.storages: dict[str, Tensor] = {}
        self.constructors: dict[str, Callable[..., Any]] = {
            **dict.fromkeys([*IGNORED_NAMES, *DTYPE_BY_STORAGE_TYPE], lambda *_: None),
            **dict.fromkeys(["collections.Counter", "collections.defaultdict"], lambda *_: {}),
            "collections.OrderedDict": self.build_dictionary,
            "torch._utils._rebuild_tensor": _build_tensor,
            "torch._utils._rebuild_tensor_v2": _build_tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.nn.parameter.Parameter": lambda tensor, *_: tensor,
        }

    def build_dictionary(self, pairs: object = ()) -> dict[str, Any]:
        """Python 2 passes an OrderedDict's items as an argument."""
        if not isinstance(pairs, list | tuple) or self.pair_count + len(pairs) > MAX_PAIR_COUNT:
            raise ValueError("a dictionary has malformed or too many items")
        self.pair_count += len(pairs)
        if not all(isinstance(pair, list | tuple) for pair in pairs):
            raise TypeError("a dictionary item is not a pair")
        return {to_key(key): value for key, value in pairs}

    def load_storage(self, persistent_id: object) -> Tensor:
        match persistent_id:
            case ("storage", Global(name=type_name), key, _, int(element_count), view) if element_count >= 0:
                dtype, key = DTYPE_BY_STORAGE_TYPE[type_name], to_key(key)
            case _:
                raise ValueError("it refers to something other than a storage")
        if key not in self.storages:
            self.unallocated_bytes -= element_count * dtype.itemsize
            if self.unallocated_bytes < 0:
                raise ValueError("its storages are larger than the file, which may be truncated")
            self.storages[key] = torch.zeros(int(element_count), dtype=dtype)
        storage = self.storages[key]
        if (storage.dtype, len(storage)) != (dtype, element_count):
            raise ValueError("a storage is declared with two types or sizes")
        match view:
            case None:
                return storage
            case (_, offset, length):
                return _build_tensor(storage, offset, (length,), (1,))
        raise ValueError("a storage view is malformed")


def _build_tensor(storage: object, offset: Any, shape: Any, strides: Any, *_: object) -> Tensor:
    if not (isinstance(storage, Tensor) and storage.ndim == 1 and storage.is_contiguous()):
        raise TypeError("a tensor has no storage")
    if not (
        isinstance(shape, tuple) and isinstance(strides, tuple) and len(shape) == len(strides) <= MAX_DIMENSION_COUNT
    ):
        raise TypeError("a tensor's shape or strides are malformed")
    if not all(type(value) is int and 0 <= value < 2**40 for value in (offset, *shape, *strides)):
        raise ValueError("a tensor's offset, shape or strides are out of range")
    if 0 in shape:
        return storage.new_empty(0)
    last_index = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if last_index >= len(storage) or math.prod(shape) > len(storage):
        raise ValueError("a tensor extends beyond its storage")
    return storage.as_strided(shape, strides, storage.storage_offset() + offset)
