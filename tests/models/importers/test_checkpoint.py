import pickle
import random
from collections import Counter
from pathlib import Path

import pytest
import torch
from legacy_checkpoints import dump_legacy_checkpoint, make_example_checkpoint, read_mutation

from reid.models.importers.checkpoint import read_checkpoint
from reid.utils.errors import ReidError

HEADER = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))


@pytest.fixture(params=["zip", "legacy", "legacy protocol 4"])
def save_checkpoint(request, tmp_path):
    def write_checkpoint(content):
        path = tmp_path / "model.pth.tar-60"
        if request.param == "zip":
            torch.save(content, path)
        else:
            path.write_bytes(dump_legacy_checkpoint(content, 4 if "4" in request.param else 2))
        return path

    return write_checkpoint


def test_read_checkpoint_returns_exact_tensors_and_ignores_numpy_values(save_checkpoint):
    expected = {f"state_dict.{name}": tensor for name, tensor in make_example_checkpoint()["state_dict"].items()}
    torch.testing.assert_close(
        read_checkpoint(save_checkpoint(make_example_checkpoint())).tensors, expected, rtol=0, atol=0
    )


def test_read_checkpoint_rejects_truncated_file(save_checkpoint):
    path = save_checkpoint(make_example_checkpoint())
    content = path.read_bytes()
    for length in range(0, len(content), 37):
        path.write_bytes(content[:length])
        with pytest.raises(ReidError, match=path.name):
            read_checkpoint(path)


def test_read_checkpoint_never_executes_pickled_code(save_checkpoint, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    with pytest.raises(ReidError, match="never run"):
        read_checkpoint(save_checkpoint({"weight": torch.ones(1), "extra": Payload()}))
    assert not (tmp_path / "executed").exists()


def test_read_checkpoint_visits_recursive_and_shared_dictionaries_once(save_checkpoint):
    content = {"weight": torch.ones(1)}
    for _ in range(6):
        content = dict.fromkeys(map(str, range(100)), content)
    content["self"] = content
    assert list(read_checkpoint(save_checkpoint(content)).tensors) == ["0.0.0.0.0.0.weight"]


@pytest.mark.parametrize(
    "body",
    [
        b"}r\xff\xff\xff\x7f.",  # a huge memo index
        b"\x8e" + b"\xff" * 7 + b"\x7f",  # a huge byte string
        b"})" + b"\x85" * 500_000 + b"Ns.",  # a deeply nested tuple as a key
        b"})" + b"q\x00h\x00\x86" * 100 + b"Ns.",  # an exponentially large tuple as a key
    ],
    ids=["memo", "length", "depth", "expansion"],
)
def test_read_checkpoint_rejects_resource_exhausting_pickle(body, tmp_path):
    (tmp_path / "model.pth").write_bytes(HEADER + body + b"].")
    with pytest.raises(ReidError):
        read_checkpoint(tmp_path / "model.pth")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_read_checkpoint_returns_tensors_or_raises_reid_error_for_mutated_file(tmp_path):
    contents = [dump_legacy_checkpoint(make_example_checkpoint(), protocol) for protocol in (2, 4)]
    rng = random.Random(0)
    outcomes = Counter(read_mutation(contents, rng, tmp_path / "model.pth") for _ in range(1500))
    assert outcomes["tensors"] > 50 and outcomes["refused"] > 1000
