import os
import socket
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from reid import Policy, ReidError, pipeline


def test_match_overwrites_only_earlier_output_image_that_is_no_input(model_path, write_images):
    root = write_images("query.png", "unrelated.png", "gallery/a.png", "gallery/b.png")
    for _ in range(2):
        pipeline.match(model_path, Image.open(root / "query.png"), root / "gallery", picture=root / "matches.png")
    original_contents = {path: path.read_bytes() for path in root.rglob("*.png")}
    for query_name, output_name in (
        ("query", "query"),
        ("query", "gallery/../gallery/a"),
        ("query", "unrelated"),
        ("matches", "matches"),
    ):
        with pytest.raises(ReidError, match="Choose another name"):
            pipeline.match(
                model_path, root / f"{query_name}.png", root / "gallery", picture=root / f"{output_name}.png"
            )
    assert {path: path.read_bytes() for path in root.rglob("*.png")} == original_contents


def test_embed_and_policy_save_never_overwrite_unrelated_file(model_path, target, tmp_path):
    np.savez(tmp_path / "unrelated.npz", query_features=[1])
    (tmp_path / "package.json").write_text("{}")
    with pytest.raises(ReidError, match="not an earlier output"):
        pipeline.embed(model_path, target, tmp_path / "unrelated.npz")
    with pytest.raises(ReidError, match="not an earlier output"):
        Policy().save(tmp_path / "package.json")
    assert list(np.load(tmp_path / "unrelated.npz")) == ["query_features"]
    assert (tmp_path / "package.json").read_text() == "{}"


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such file name")
def test_inspect_and_match_escape_control_characters_in_labels(model_path, write_images, run_cli):
    identities = "\x1b[2Jann", "bo\nProblem: forged\u202e"
    root = write_images(*(f"{identity}/{name}.png" for identity in identities for name in "ab"))
    match_arguments = ["match", root, "--model", model_path, "--gallery", root]
    for arguments in (
        ["inspect", root, "--layout", "camera"],
        match_arguments,
        [*match_arguments, "--csv"],
        [*match_arguments, "--layout", "split"],
    ):
        _, stdout, stderr = run_cli(*arguments)
        output = stdout + stderr
        assert "\\x1b[2Jann" in output
        assert not any(unescaped in output for unescaped in ("\x1b", "\u202e", "\nProblem: forged"))


def test_run_index_and_match_open_no_socket(source, target, tiny_overrides, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", socket_type := Mock(side_effect=AssertionError))
    pipeline.run(source, target, tmp_path / "run", config="cpu", overrides=tiny_overrides)
    pipeline.index(tmp_path / "run/model.safetensors", target, out=tmp_path / "index")
    pipeline.match(tmp_path / "run/model.safetensors", target, tmp_path / "index")
    socket_type.assert_not_called()
