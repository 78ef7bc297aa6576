import copy
import logging
import os
import re
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from reid import Model, ReidError, pipeline
from reid.data.pixels import decode_image
from reid.data.synthetic import TARGET_CAMERAS, generate_domain
from reid.models.model_file import load_model, save_model
from reid.retrieval.export import exporter
from reid.retrieval.export.compression import fit_projection, measure_neighbour_change

NO_ONNXRUNTIME = "onnxruntime is not installed; it has no build for Python 3.15"


@pytest.mark.slow
@pytest.mark.parametrize("ibn", ["a", "b"])
def test_export_matches_pytorch_on_jpeg_files(make_model, target, ibn, tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    model, paths = make_model(ibn=ibn), sorted((target / "query").iterdir())
    assert list(pipeline.export(model, tmp_path / "model.onnx")) == [1, 2, 14]
    session, expected = onnxruntime.InferenceSession(tmp_path / "model.onnx"), Model(model).embed(paths)
    pixels = np.stack([decode_image(path, (32, 16)) for path in paths]).transpose(0, 3, 1, 2)
    for batch_size in (1, 2, 14):
        assert (session.run(None, {"images": pixels[:batch_size]})[0] * expected[:batch_size]).sum(1).min() > 0.9999
    assert Model(tmp_path / "model.onnx").fingerprint == Model(model).fingerprint
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.slow
def test_export_replaces_only_earlier_export(model_path, tmp_path):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)
    onnx.save(onnx.ModelProto(ir_version=9, producer_name="detector"), tmp_path / "detector.onnx")
    with pytest.raises(ReidError, match="not an earlier output"):
        pipeline.export(model_path, tmp_path / "detector.onnx")
    assert pipeline.export(model_path, tmp_path / "exported.onnx") == pipeline.export(
        model_path, tmp_path / "exported.onnx"
    )


@pytest.mark.slow
def test_export_leaves_global_state_unchanged(model_path, tmp_path):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)

    def get_global_state():
        log_levels = [logging.getLogger(name).level for name in ("", "torch.onnx")]
        return log_levels, list(warnings.filters), torch.get_rng_state().tolist(), torch.is_grad_enabled()

    expected_state = get_global_state()
    assert list(pipeline.export(model_path, tmp_path / "model.onnx")) == [1, 2, 14]
    assert get_global_state() == expected_state


@pytest.mark.slow
def test_export_survives_float16_with_large_activations(make_model, target, tmp_path):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)
    from onnxruntime.transformers.float16 import convert_float_to_float16

    network, paths = load_model(make_model(neck=False)), sorted((target / "query").iterdir())[:3]
    network.backbone.layer4[-1].bn2.weight.data *= 300  # both GeM's cubes and the norm's squares exceed float16
    save_model(network, tmp_path / "large.safetensors")
    pipeline.export(tmp_path / "large.safetensors", tmp_path / "model.onnx", consumer="deepstream")
    half_model = convert_float_to_float16(onnx.load(tmp_path / "model.onnx"), op_block_list=[])
    images = np.stack([decode_image(path, (32, 16)) for path in paths]).transpose(0, 3, 1, 2) / 255
    # ONNX Runtime would compute in float32 on a CPU, and hide an overflow.
    (features,) = ReferenceEvaluator(half_model).run(None, {"images": images.astype(np.float16)})
    assert features.dtype == np.float16
    assert (features * Model(tmp_path / "large.safetensors").embed(paths)).sum(1).min() > 0.998


@pytest.mark.slow
def test_export_page_commands_write_models_close_to_original(make_model, target, run_cli, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    monkeypatch.setattr(exporter, "MAX_INT8_NEIGHBOUR_CHANGE", 0.4)  # an untrained network's neighbours nearly tie
    monkeypatch.chdir(tmp_path)
    Path("runs/new-site").mkdir(parents=True)
    model = Model(shutil.copy(make_model(bands=(0, 0, 2, 4), channels=16), "runs/new-site/model.safetensors"))
    generate_domain(Path("new-site"), TARGET_CAMERAS, 34, 0, images_per_camera=2, seed=0)
    for line in re.findall(r"^\$ reid (.*)", page, re.MULTILINE):
        status, output, errors = run_cli(*shlex.split(line))
        assert status == 0, errors
        assert ("nearest neighbours" in output) == (line.startswith("export") and "--data" in line)
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, {})

    paths = sorted((target / "query").iterdir())
    expected, int8_model, short_model = model.embed(paths), Model("int8.onnx"), Model("short.onnx")
    similarities = int8_model.embed(paths) @ expected.T
    assert similarities.diagonal().mean() > 0.95 and similarities.argmax(1).tolist() == list(range(len(paths)))
    assert Path("int8.onnx").stat().st_size < Path("model.onnx").stat().st_size / 2
    short_features = short_model.embed(paths)
    assert short_features.shape == (len(paths), 256)
    np.testing.assert_allclose(short_features @ short_features.T, expected @ expected.T, atol=0.05)
    assert len({model.fingerprint, int8_model.fingerprint, short_model.fingerprint}) == 3


@pytest.mark.slow
def test_int8_export_that_changes_many_neighbours_writes_nothing(model_path, target, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)

    def corrupt_first_kernel(model, *_):
        model = copy.deepcopy(model)
        kernel = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
        kernel.CopyFrom(onnx.numpy_helper.from_array(-np.sign(onnx.numpy_helper.to_array(kernel)), kernel.name))
        return model

    monkeypatch.setattr(exporter, "quantize_graph", corrupt_first_kernel)
    with pytest.raises(ReidError, match=r"--int8 changes \d+\.\d% .* nothing was written"):
        pipeline.export(model_path, tmp_path / "model.onnx", int8=True, data=target)
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"consumer": "sort"}, "--consumer must be one of boxmot, "),
        ({"consumer": "deepstream", "int8": True, "data": "query"}, "Omit --int8"),
        ({"int8": True}, "Give them as --data"),
        ({"data": "query"}, "no effect"),
        ({"dimensions": 0, "data": "query"}, "at least 2; got 0"),
        ({"dimensions": 64, "data": "."}, "below the model's 64"),
        ({"int8": True, "data": "query"}, "at least 32 images in --data; got 16"),
        ({"consumer": "deepstream"}, "model.deepstream.yml exists"),
    ],
)
def test_export_refuses_invalid_options(options, message, model_path, target, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime", reason=NO_ONNXRUNTIME)
    monkeypatch.chdir(target)
    (tmp_path / "model.deepstream.yml").write_text("ReID: {}")
    with pytest.raises(ReidError, match=message):
        pipeline.export(model_path, tmp_path / "model.onnx", **options)
    assert not (tmp_path / "model.onnx").exists()


def test_fit_projection_matches_exact_singular_vectors(rng):
    features = ((rng.normal(size=(80, 30)) + 1) * 0.7 ** np.arange(30)).astype(np.float32)
    projection, expected = fit_projection(features, 6), np.linalg.svd(features)[2][:6]
    np.testing.assert_allclose(projection.T @ projection, expected.T @ expected, atol=1e-4)


def test_measure_neighbour_change_matches_full_sort(rng):
    features = rng.standard_normal((40, 8), dtype=np.float32)

    def list_neighbour_sets(values):
        unit_values = values / np.linalg.norm(values, axis=1, keepdims=True)
        return [set(np.argsort(-unit_values @ row)[1:6]) for row in unit_values]

    pairs = zip(list_neighbour_sets(features), list_neighbour_sets(features[:, :5]), strict=True)
    expected = np.mean([len(original - new) / 5 for original, new in pairs])
    assert measure_neighbour_change(features, features[:, :5]) == pytest.approx(expected)
    assert measure_neighbour_change(features, 2 * features) == 0
