import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from reid.data.store import ImageStore, decode_pixels
from reid.utils.errors import ReidError

CPU = torch.device("cpu")


def test_decode_all_stores_pixels_and_leaves_no_file(write_images):
    directory = write_images("a.png", "b.png")
    store = ImageStore(
        decode_pixels([directory / "a.png", directory / "b.png"], (32, 16), CPU, directory), np.zeros(2), CPU
    )
    np.testing.assert_allclose(
        store.get_images(np.array([1]))[0].permute(1, 2, 0) * 255, Image.open(directory / "b.png"), atol=1e-4
    )
    assert sorted(path.name for path in directory.iterdir()) == ["a.png", "b.png"]


def test_decode_all_reports_required_size_when_disk_is_too_small(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(free=2**30))
    with pytest.raises(ReidError, match=r"need 9\.2 GiB"):
        decode_pixels([tmp_path / "a.jpg"] * 100_000, (256, 128), CPU, tmp_path)
