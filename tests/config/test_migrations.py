"""Files in earlier format versions, built without the product's writers. Later releases must keep opening them."""

import json
import zlib

import faiss
import numpy as np
import pytest
import safetensors.numpy
import yaml

from reid import Model, pipeline
from reid.neighbours.index import compute_recall
from reid.retrieval.index_directory import load_index

ARCHITECTURE = {"backbone": "resnet10", "channels": 2, "ibn": "a", "last_stride": 1, "last_dilation": 1}
ARCHITECTURE |= {"pooling": "gem", "bands": [0, 0, 0, 1], "neck": True, "projection": 0, "height": 32, "width": 16}
ARCHITECTURE |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
EXPECTED_FEATURES = [0.1594, 0.0235, -0.1616, 0.09]  # as version 1 computed them


def make_version_1_shapes():
    def make_norm_shapes(name, width):
        suffixes = ("weight", "bias", "running_mean", "running_var")
        return {f"{name}.{suffix}": (width,) for suffix in suffixes} | {f"{name}.num_batches_tracked": ()}

    shapes = {"backbone.conv1.weight": (2, 3, 7, 7)}
    shapes |= make_norm_shapes("backbone.bn1", 2) | make_norm_shapes("neck", 16)
    for stage, (input_width, width) in enumerate([(2, 2), (2, 4), (4, 8), (8, 16)], 1):
        block = f"backbone.layer{stage}.0"
        shapes |= {f"{block}.conv1.weight": (width, input_width, 3, 3), f"{block}.conv2.weight": (width, width, 3, 3)}
        if stage < 4:  # IBN-a
            shapes |= {f"{block}.bn1.IN.{suffix}": (width // 2,) for suffix in ("weight", "bias")}
            shapes |= make_norm_shapes(f"{block}.bn1.BN", width // 2)
        else:
            shapes |= make_norm_shapes(f"{block}.bn1", width)
        shapes |= make_norm_shapes(f"{block}.bn2", width)
        if stage > 1:
            shapes |= {f"{block}.downsample.0.weight": (width, input_width, 1, 1)}
            shapes |= make_norm_shapes(f"{block}.downsample.1", width)
    return shapes


def test_version_1_model_gives_same_features(tmp_path):
    tensors = {
        name: (0.3 * np.sin(zlib.crc32(name.encode()) % 100 + np.arange(np.prod(shape))) + (len(shape) == 1) * 0.5)
        .reshape(shape)
        .astype(np.float32 if shape else np.int64)
        for name, shape in make_version_1_shapes().items()
    }
    header = {"format": "reid-model", "version": 1, "architecture": ARCHITECTURE}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors", {"reid": json.dumps(header)})
    image = (np.arange(32 * 16 * 3).reshape(32, 16, 3) * 7 % 256).astype(np.uint8)
    features = Model(tmp_path / "model.safetensors", "cpu").embed(image)
    assert features[:4] == pytest.approx(EXPECTED_FEATURES, abs=1e-3)


def test_version_1_index_supports_search_and_removal(tmp_path):
    (index := faiss.IndexFlatIP(2)).add(np.eye(2, dtype=np.float32))
    faiss.write_index(index, str(tmp_path / "vectors-3.faiss"))
    np.save(tmp_path / "items-3.npy", np.array([[b"a.jpg", b"", b"gate"], [b"b.jpg", "Zoë".encode(), b"gate"]]))
    np.savez(tmp_path / "cameras-3.npz", names=["gate"], sums=[[1.0, 1.0, 2.0]])
    header = {"format": "reid-index", "version": 1, "model": "m", "images": 2, "built_at": 0, "generation": 3}
    (tmp_path / "index.json").write_text(json.dumps(header))
    gallery = load_index(tmp_path)
    crops = gallery.get_crops(gallery.search(np.float32([[0, 1]]), 1)[1][0])
    assert (*crops.paths, *crops.ids, *crops.cameras) == ("b.jpg", "Zoë", "gate")
    assert pipeline.remove(tmp_path, id="Zoë") == {"removed": 1, "images": 1}
    assert load_index(tmp_path).vectors.features.tolist() == [[1, 0]]


def write_version_1_index(directory, index, paths, model):
    directory.mkdir()
    faiss.write_index(index, str(directory / "vectors-1.faiss"))
    np.save(directory / "items-1.npy", np.array([[str(path).encode(), b"", b""] for path in paths]))
    np.savez(directory / "cameras-1.npz", names=[], sums=[])
    header = {"format": "reid-index", "version": 1, "model": model, "built_at": len(paths), "generation": 1}
    (directory / "index.json").write_text(json.dumps(header | {"images": len(paths)}))


def test_version_1_approximate_index_is_searched_at_any_result_count(rng, tmp_path):
    features = rng.standard_normal((2000, 16), dtype=np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    index = faiss.index_factory(16, "RR256,IVF8,PQ64x4fs,Refine(SQfp16)", faiss.METRIC_INNER_PRODUCT)
    index.train(features)
    index.add(features)
    faiss.extract_index_ivf(index).nprobe = 8
    write_version_1_index(tmp_path / "index", index, range(2000), "m")
    gallery = load_index(tmp_path / "index")
    assert not gallery.is_exact
    for result_count in (5, 500):
        expected = np.argsort(-features[:20] @ features.T)[:, :result_count]
        assert compute_recall(gallery.search(features[:20], result_count)[1], expected) > 0.97


def test_version_1_index_updates_after_directory_rename_and_file_deletion(model_path, write_images):
    root, loaded_model = write_images("old/a.png", "old/b.png", "old/c.png"), Model(model_path)
    paths = sorted((root / "old").iterdir())
    (index := faiss.IndexFlatIP(64)).add(loaded_model.embed(paths))
    write_version_1_index(root / "index", index, paths, loaded_model.fingerprint)
    paths[0].unlink()
    result = pipeline.index(model_path, (root / "old").rename(root / "new"), out=root / "index")
    assert result == {"added": 0, "updated": 2, "removed": 1, "images": 2, "exact": True}


def test_version_1_embeddings_are_scored_and_indexed(tmp_path):
    text_columns = {"paths": ["a", "b", "c"], "ids": ["1", "2", "1"], "cameras": ["1", "2", "2"]}
    features, splits = np.float32([[1, 0], [0.8, 0.6], [0.6, 0.8]]), ["query", "gallery", "gallery"]
    path = tmp_path / "old.npz"
    np.savez(path, format="reid-embeddings", version=1, model="m", features=features, splits=splits, **text_columns)
    assert pipeline.evaluate(features=path)["mAP"] == pipeline.evaluate(features=path, metric="euclidean")["mAP"] == 50
    assert [pipeline.index(features=path, out=tmp_path / "index")["added"] for _ in range(2)] == [2, 0]


def test_run_that_read_camera_directories_as_identities_resumes_and_rewrites_report(write_images, recipe):
    root = write_images(*(f"site/{camera}/{index}.png" for camera in ("gate", "hall") for index in range(8)))
    arguments = {"config": recipe, "overrides": {"data.target_layout": "-"}}
    results = pipeline.adapt(root / "site", root / "run", **arguments)
    stored = yaml.safe_load((root / "run/config.yaml").read_text())
    stored["run"]["versions"]["reid"], stored["data"] = "0.2.1", {"source_pattern": "", "target_pattern": ""}
    (root / "run/config.yaml").write_text(yaml.safe_dump(stored, sort_keys=False))
    assert pipeline.adapt(root / "site", root / "run", **arguments) == results
    assert "Activation maps" in pipeline.report(root / "run").read_text(encoding="utf-8")


@pytest.mark.parametrize("version", [1, 2])
def test_search_record_without_proposals_has_its_trials_scored_again(version, source, target, tmp_path, make_recipe):
    def search_policy():
        return pipeline.search(source, target, out=tmp_path, config=make_recipe("cpu", {"report.pictures": False}))

    expected_policy = search_policy()
    for name in ("policy.json", "results.json"):  # as if the search had been interrupted
        (tmp_path / name).unlink()
    effects = json.loads((tmp_path / "search.json").read_text())["effects"]
    if version == 1:
        effects = {"Blur": {"harm": 0.1, "gap": 1.1, "framing": 0.0, "background": 0.0}}
    record = {"format": "reid-search", "version": version, "costs": [[-9.0]], "effects": effects}
    (tmp_path / "search.json").write_text(json.dumps(record))
    assert search_policy() == expected_policy
    assert -9 not in json.loads((tmp_path / "search.json").read_text())["costs"][0]


def test_version_1_run_directory_gives_report(tmp_path):
    record = "{format: reid-run, version: 1, inputs: {command: train}, device: cpu, sources: [gone], versions: {}}"
    (tmp_path / "config.yaml").write_text(f"run: {record}\ntrain: {{steps: 77}}")
    (tmp_path / "metrics.jsonl").write_text('{"stage": "train", "step": 20, "rate": 0.1, "cross_entropy": 2.5}\n')
    scores = dict.fromkeys(["mAP", "rank1", "rank5", "rank10", "rank20", "mINP"], 12.3)
    scores |= {"queries_scored": 2, "queries_skipped": 0, "cmc": [12.3] * 20, "intervals": {}, "cameras": {}}
    (tmp_path / "results.json").write_text(json.dumps({"source_test": scores}))
    page = pipeline.report(tmp_path).read_text(encoding="utf-8")
    assert "12.3" in page and "steps: 77" in page and "Losses" in page
