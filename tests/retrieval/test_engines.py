"""The engines for ONNX files, on a graph that is written directly, since exporting one takes seconds."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from torch.nn import functional as F

from reid import Gallery, Model, ReidError, pipeline
from reid.retrieval.engines import libraries, onnx_engine
from reid.retrieval.engines.rewriting import merge_separable_convolutions
from reid.retrieval.engines.sessions import split_batches
from reid.retrieval.input_formats import INPUT_FORMATS

GRAPH_TEMPLATE = """
<ir_version: 10, opset_import: ["": 18]>
network (uint8[batch, 3, 8, 4] images) => (float[batch, 192] embeddings) {{
    values = Cast<to = 1>(images)
    mixed = {pointwise}
    maps = Conv<group = 6, pads = [1, 1, 1, 1]>(mixed, depthwise, bias)
    {extra_node}
    embeddings = Flatten({output})
}}
"""
SHAPES = {"pointwise": (6, 3, 1, 1), "depthwise": (6, 1, 3, 3), "bias": (6,)}
WEIGHTS = {name: np.random.default_rng(0).standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
PIXELS = np.random.default_rng(1).integers(256, size=(11, 8, 4, 3), dtype=np.uint8)
METADATA = {"model": "0123456789abcdef", "height": "8", "width": "4", "resize": "bilinear"}
NEEDS_ONNXRUNTIME = pytest.mark.skipif(not find_spec("onnxruntime"), reason="onnxruntime has no build for Python 3.15")
NEEDS_OPENVINO = pytest.mark.skipif(not find_spec("openvino"), reason="openvino is not installed")
ENGINE_NAMES = [pytest.param("onnxruntime", marks=NEEDS_ONNXRUNTIME), pytest.param("openvino", marks=NEEDS_OPENVINO)]


def make_graph(pointwise="Conv(values, pointwise)", extra_node="", output="maps", metadata=METADATA):
    model = parser.parse_model(GRAPH_TEMPLATE.format(pointwise=pointwise, extra_node=extra_node, output=output))
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in WEIGHTS.items())
    onnx.helper.set_model_props(model, metadata)
    return model


def compute_expected_features():
    pointwise, depthwise, bias = map(torch.from_numpy, WEIGHTS.values())
    mixed = F.conv2d(torch.from_numpy(PIXELS).permute(0, 3, 1, 2).float(), pointwise)
    return F.normalize(F.conv2d(mixed, depthwise, bias, padding=1, groups=6).flatten(1)).numpy()


@pytest.fixture
def onnx_path(tmp_path):
    onnx.save(make_graph(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("engine", ENGINE_NAMES)
def test_engine_matches_reference_for_any_image_count_from_several_threads(engine, onnx_path):
    model, expected = Model(onnx_path, engine=engine), compute_expected_features()
    assert (model.engine, model.feature_dim, model.fingerprint) == (engine, 192, METADATA["model"])
    with ThreadPoolExecutor(4) as pool:
        for count, features in enumerate(pool.map(lambda count: model.embed(PIXELS[:count]), range(12))):
            np.testing.assert_allclose(features, expected[:count], atol=1e-5)


@NEEDS_OPENVINO
def test_bf16_selects_openvino_and_approximates_reference(onnx_path):
    model = Model(onnx_path, precision="bf16")
    assert model.engine == "openvino"
    assert (model.embed(PIXELS) * compute_expected_features()).sum(1).min() > 0.999


@pytest.mark.parametrize(
    ("installed", "precision", "operator", "expected"),
    [
        ("onnxruntime openvino", "float32", "Relu", "onnxruntime"),
        ("onnxruntime openvino", "auto", "Relu", "openvino"),
        ("onnxruntime openvino", "float32", "QuantizeLinear", "openvino"),
        ("onnxruntime", "auto", "QuantizeLinear", "onnxruntime"),
        ("openvino", "float32", "Relu", "openvino"),
    ],
)
def test_auto_engine_depends_on_precision_and_packages(installed, precision, operator, expected, monkeypatch):
    monkeypatch.setattr(onnx_engine, "find_spec", lambda name: name in installed)
    assert onnx_engine._choose_engine(make_graph(extra_node=f"unused = {operator}(maps)"), precision) == expected


@pytest.mark.parametrize(
    ("changes", "convolution_count"),
    [
        ({}, 1),
        ({"pointwise": "Conv(values, pointwise, bias)"}, 2),
        ({"pointwise": "Conv<strides = [2, 2]>(values, pointwise)"}, 2),
        ({"pointwise": "Conv<pads = [1, 1, 1, 1]>(values, pointwise)"}, 2),
        ({"extra_node": "total = Add(maps, mixed)", "output": "total"}, 2),
    ],
)
def test_merge_separable_convolutions_keeps_output(changes, convolution_count):
    model = make_graph(**changes)
    merged_model, inputs = merge_separable_convolutions(model), {"images": PIXELS.transpose(0, 3, 1, 2)}
    assert sum(node.op_type == "Conv" for node in merged_model.graph.node) == convolution_count
    assert model == make_graph(**changes)
    actual, expected = (ReferenceEvaluator(graph).run(None, inputs)[0] for graph in (merged_model, model))
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_split_batches_keeps_order_and_uses_two_sizes():
    for count in range(1, 14):
        batches = split_batches(np.arange(count))
        assert np.concatenate(batches).tolist() == list(range(count))
        assert [len(batch) for batch in batches] == [4] * (count // 4) + [1] * (count % 4)


def test_encode_pixels_matches_imagenet_normalisation():
    expected = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(INPUT_FORMATS["boxmot"].encode_pixels(PIXELS), expected.transpose(0, 3, 1, 2), atol=1e-5)


@pytest.mark.parametrize("engine", ENGINE_NAMES)
def test_commands_take_onnx_file(engine, onnx_path, target, run_cli, tmp_path):
    options = "--model", onnx_path, "--engine", engine, "--device", "cpu"
    assert run_cli("embed", *options, "--data", target, "--out", tmp_path / "features.npz")[0] == 0
    assert run_cli("index", *options, "--data", target, "--out", tmp_path / "index")[0] == 0
    results = json.loads(run_cli("match", *options, "--index", tmp_path / "index", target, "--json")[1])
    assert results == Gallery.load(tmp_path / "index", Model(onnx_path, engine=engine)).match(target)

    pattern = r"(?P<track>\d+)_c(?P<camera>\d)"
    link_options = "--data", target / "query", "--pattern", pattern, "--out", tmp_path / "links.csv", "--no-pictures"
    assert json.loads(run_cli("link", *options, *link_options, "--json")[1])["tracks"] == 16
    expected_scores = pipeline.evaluate(features=tmp_path / "features.npz")
    assert pipeline.evaluate(onnx_path, target)["mAP"] == pytest.approx(expected_scores["mAP"])


def test_model_refuses_unusable_onnx_file_or_options(onnx_path, model_path, tmp_path, monkeypatch):
    for path, options, message in (
        (onnx_path, {"device": "cuda"}, "only on the CPU"),
        (onnx_path, {"precision": "half"}, "precision must be"),
        (onnx_path, {"engine": "tensorrt"}, "engine must be"),
        (onnx_path, {"engine": "onnxruntime", "precision": "bf16"}, "has no bf16"),
        (model_path, {"engine": "openvino"}, "needs an ONNX file"),
    ):
        with pytest.raises(ReidError, match=message):
            Model(path, **options)
    for content, message in (
        (make_graph(metadata={}).SerializeToString(), "did not write"),
        (onnx_path.read_bytes()[:200], "damaged"),
        (make_graph(metadata=METADATA | {"consumer": "future"}).SerializeToString(), "unknown consumer"),
        (make_graph(pointwise="Unknown(values)").SerializeToString(), "cannot load"),
    ):
        (tmp_path / "invalid.onnx").write_bytes(content)
        with pytest.raises(ReidError, match=message):
            Model(tmp_path / "invalid.onnx")
    with pytest.raises(ReidError, match="no PyTorch network"):
        _ = Model(onnx_path).network
    monkeypatch.setattr(libraries, "find_spec", lambda name: name != "openvino")
    with pytest.raises(ReidError, match=r'pip install "\.\[openvino\]"'):
        Model(onnx_path, engine="openvino")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINE_NAMES)
def test_match_with_onnx_file_imports_neither_torch_nor_telemetry(engine, onnx_path, target, tmp_path):
    pipeline.index(onnx_path, target, out=tmp_path / "index")
    arguments = "match", "--model", onnx_path, "--engine", engine, "--index", tmp_path / "index", target
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import reid.__main__"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    packages = {name.partition(".")[0] for name in output.splitlines()[-1].split()}
    assert engine in packages
    assert not packages & {"torch", "scipy", "sklearn", "matplotlib", "faiss", "openvino_telemetry"}


@pytest.mark.slow
def test_loading_model_file_does_not_import_sympy(model_path):
    script = "import sys, reid; reid.Model(sys.argv[1]); print('sympy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, model_path], text=True).strip() == "False"
