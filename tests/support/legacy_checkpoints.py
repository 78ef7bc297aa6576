"""A writer and a mutator of checkpoints in torch's legacy format. As a script, it fuzzes the reader.

python tests/support/legacy_checkpoints.py SECONDS [SEED_FILE...]
"""

import io
import pickle
import pickletools
import random
import struct
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import torch

from reid.models.importers.checkpoint import read_checkpoint
from reid.utils.errors import ReidError

PICKLE_COUNT = 5  # the magic number, the protocol, the system information, the content and the storage keys
OPCODES = [opcode.code.encode("latin-1") for opcode in pickletools.opcodes]
INTEGERS = [pickle.dumps(value, 2)[2:-1] for value in (-1, 0, 1, 255, 2**31 - 1, -(2**31), 2**40, 2**63, 2**200)]


def dump_legacy_checkpoint(content, protocol=2):
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.save(content, stream, pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    return stream.getvalue()


def make_example_checkpoint():
    base = torch.arange(24.0)
    tensors = OrderedDict(view=base[2:14].view(3, 4).T, base=base, half=torch.ones(2, dtype=torch.float16))
    tensors.update(count=torch.tensor(3), parameter=torch.nn.Parameter(torch.ones(2)), flags=torch.tensor([True]))
    return {"state_dict": tensors, "rank1": np.float32(0.9), "cmc": np.ones(2), "args": Namespace(lr=0.1), "tags": {1}}


def mutate_checkpoint(content, rng):
    """Return `content` with random bytes changed, or whole pickle instructions, which keeps it parseable."""
    stream, offsets = io.BytesIO(content), []
    for _ in range(PICKLE_COUNT):
        offsets += [offset for _, _, offset in pickletools.genops(stream)]
    instructions = [content[start:end] for start, end in zip(offsets, [*offsets[1:], stream.tell()], strict=True)]
    parts = [*instructions, stream.read()]
    for _ in range(rng.choice([1, 1, 2, 5])):
        index, random_part = rng.randrange(len(parts)), rng.choice(parts)
        position = rng.randrange(len(parts[index]) + 1)
        parts[index] = rng.choice(
            [
                b"",
                random_part,
                parts[index] + random_part * rng.choice([1, 2, 1000] if len(random_part) < 100 else [1]),
                rng.choice(OPCODES),
                rng.choice(INTEGERS),
                b"h" + rng.randbytes(1),
                parts[index][:1] + struct.pack("<Q", rng.getrandbits(rng.choice([8, 32, 64]))),
                parts[index][:position] + rng.randbytes(1) + parts[index][position + 1 :],
                parts[index][:position],
            ]
        )
    return b"".join(parts)


def read_mutation(seed_contents, rng, path):
    """Return `tensors` or `refused`. Any other outcome raises."""
    path.write_bytes(mutate_checkpoint(rng.choice(seed_contents), rng))
    try:
        tensors = read_checkpoint(path).tensors
    except ReidError:
        return "refused"
    for tensor in tensors.values():
        assert tensor.clone().nbytes <= path.stat().st_size
    return "tensors"


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
    contents = [dump_legacy_checkpoint(make_example_checkpoint(), protocol) for protocol in (2, 4)] * 50
    contents += [Path(name).read_bytes() for name in sys.argv[2:]]
    outcomes, generator, deadline = Counter(), random.Random(1), time.monotonic() + float(sys.argv[1])
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        while time.monotonic() < deadline:
            outcomes[read_mutation(contents, generator, Path(directory, "mutation.pth"))] += 1
    print(dict(outcomes))
