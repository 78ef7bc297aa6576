"""Identifiers that stored files depend on. A rename that fails here breaks users' runs, models or indexes.

The expected values were printed by release 0.2.1 (commit b486771), unless a comment says that they are newer. Do not
update one to make a test pass: restore the identifier, or add a migration and a format version.
"""

import json
import zlib
from dataclasses import asdict, dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from reid import Model, Policy, Step, SubPolicy, pipeline
from reid.ablation import ablate
from reid.config.migrations import migrate_checkpoint
from reid.data.synthetic import SOURCE_CAMERAS, TARGET_CAMERAS, generate_domain
from reid.models.architecture import Architecture
from reid.models.fingerprint import compute_fingerprint
from reid.models.model_file import save_model
from reid.models.network import Network
from reid.runtime import seeds
from reid.training import loop

SETTINGS = {
    "device": "cpu",
    "precision": "float32",
    "model": {"backbone": "resnet10", "channels": 8, "weights": "none", "height": 32, "width": 16},
    "search": {"steps": 2, "trials": 3, "images": 16, "keep": 2, "splits": 2, "sampler": "controller"}
    | {"names": ["Blur", "Haze", "Zoom"], "operations": 2, "spatial": 0, "margin": 10.0},
    "train": {"steps": 2, "batch": 16},
    "adapt": {"steps": 2, "rounds": 1, "batch": 16},
    "evaluate": {"target_statistics": True},
}

RELEASED_RUN_LABELS = {
    *("split", "child-1", "child-2", "sampler", "trials of split 0", "trials of split 1", "unscored proposals"),
    *("Blur", "Haze", "Zoom", "train", "transfer", "transfer images", "adapt", "statistics", "other view"),
    *("contact sheet", "show", "torch network", "torch classifier", "torch controller"),
    *("torch child-1", "torch child-2", "torch train", "torch adapt"),
}
# These are newer. They seed code in which only a plugin draws from torch's generator.
PLUGIN_LABELS = {
    *("torch loss", "torch method", "torch statistics"),
    *("torch child-1 round", "torch child-2 round", "torch train round", "torch adapt round"),
}

POLICY = Policy((SubPolicy((Step("ColorCast", 0.5, 0.6), Step("Blur", 0.8, 0.3, True)), 1.0),))
POLICY_REPR = (
    "Policy(sub_policies=(SubPolicy(operations=(Step(name='ColorCast', probability=0.5, magnitude=0.6, varies=False), "
    "Step(name='Blur', probability=0.8, magnitude=0.3, varies=True)), weight=1.0),), draws=1, repeats=True)"
)

# The keys of each method's state dict by checkpoint version. `network` and `teacher` stand for a network's tensors.
# Version 2 is newer.
SHARED_KEYS = {"network", "momentum", "memory.slots"}
CAMERA_AWARE_KEYS = SHARED_KEYS | {"teacher", "proxies.slots", "proxy_clusters", "proxy_cameras"}
EXEMPLAR_KEYS = SHARED_KEYS | {"source.classifier.weight", "styles.means", "styles.deviations"}
METHOD_KEYS = {
    "supervised": {1: {"network", "source.classifier.weight"}, 2: {"network", "source.classifier.weight"}},
    "camera_aware": {
        1: CAMERA_AWARE_KEYS | {"cluster_of", "proxy_of"},
        2: CAMERA_AWARE_KEYS | {"pseudo_labels", "proxy_labels"},
    },
    "exemplar": {1: EXEMPLAR_KEYS | {"neighbours_on"}, 2: EXEMPLAR_KEYS | {"neighbourhood_weight"}},
}
CHECKPOINT_KEYS = {
    1: {"format", "version", "method", "optimizer", "step", "table", "history"},
    2: {"format", "version", "method", "optimizer", "step", "batch_indices", "history"},
}
OPTIONAL_CHECKPOINT_KEYS = {"recent_losses", "architecture"}  # newer; the migration adds them

ARCHITECTURE = Architecture("resnet10", 8, "a", 1, 1, "gem", (0, 0, 2, 1), True, 0, 32, 16)
FINGERPRINT = "34f28dc84dabc618"


@dataclass(frozen=True)
class ExtendedArchitecture(Architecture):
    added_field: int = 3


def record_labels(monkeypatch):
    """Return a set that receives the label of every random stream from now on."""
    labels = set()

    def compute_checksum(label):
        labels.add(label.decode())
        return zlib.crc32(label)

    monkeypatch.setattr(seeds, "zlib", SimpleNamespace(crc32=compute_checksum))
    return labels


def make_constant_network(architecture):
    """Return a network whose tensors depend only on their names, and on no random generator."""
    network = Network(architecture)
    for name, tensor in network.state_dict().items():
        tensor.fill_(zlib.crc32(name.encode()) % 16 + 1)
    return network


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run with method camera_aware and an adaptation with method exemplar, with their labels and checkpoints."""
    root, checkpoints = tmp_path_factory.mktemp("runs"), {}
    source = generate_domain(root / "source", SOURCE_CAMERAS, 8, 0, images_per_camera=2, seed=0)
    target = generate_domain(root / "target", TARGET_CAMERAS, 6, 4, images_per_camera=2, seed=0)
    for recipe in ("cpu", "paper-cpu"):
        (root / f"{recipe}.yaml").write_text(yaml.safe_dump({"base": recipe, **SETTINGS}))
    save_checkpoint = loop.save_checkpoint

    def save_and_record(path, *arguments):
        save_checkpoint(path, *arguments)
        method = path.parent.name if path.name == "checkpoint-adapt.pt" else "supervised"
        checkpoints[method] = torch.load(path)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(loop, "save_checkpoint", save_and_record)
        labels = record_labels(monkeypatch)
        pipeline.run(source, target, root / "camera_aware", config=root / "cpu.yaml")
        pipeline.adapt(
            target,
            root / "exemplar",
            source=source,
            model=root / "camera_aware/source.safetensors",
            policy=POLICY,
            config=root / "paper-cpu.yaml",
            overrides={"report.pictures": False},
        )
    return SimpleNamespace(root=root, source=source, target=target, labels=labels, checkpoints=checkpoints)


def test_run_uses_released_random_stream_labels(runs):
    calibration_labels = {"calibration", "torch calibration"}  # of timed steps, whose results are discarded
    assert runs.labels == RELEASED_RUN_LABELS | PLUGIN_LABELS | calibration_labels | {"held out"}


def test_policy_ablation_uses_released_label_and_directory_name(runs, tmp_path, monkeypatch):
    labels = record_labels(monkeypatch)
    ablate(runs.source, runs.target, tmp_path, config=runs.root / "cpu.yaml", policies=["random", "colour"])
    assert "random policy" in labels
    # A row's directory is named by the digest of its policy's repr.
    directory_names = {path.name for path in (tmp_path / "seed-0").iterdir()}
    assert directory_names == {"policy-ac382123113cd80d", "policy-8813bc1745f7bde8"}


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("child-1", [144026503, 1003766961]),
        ("train", [916493062, 1825699946]),
        ("adapt", [428569337, 517374954]),
        ("split", [574714661, 1307918170]),
        ("trials of split 0", [729672393, 75293491]),
    ],
)
def test_make_rng_gives_released_stream(label, expected):
    assert [seeds.make_rng(seed, label, step).integers(2**31) for seed, step in ((0, 0), (3, 7))] == expected


@pytest.mark.parametrize(
    ("label", "expected"), [("network", 1359214578), ("classifier", 1173812527), ("child-1", 1381662786)]
)
def test_seed_torch_sets_released_seed(label, expected):
    with seeds.seed_torch(3, label, 7):
        assert torch.initial_seed() == expected


def test_policy_has_released_repr():
    assert repr(POLICY) == POLICY_REPR
    assert repr(Policy()) == "Policy(sub_policies=(), draws=1, repeats=True)"


def test_run_record_holds_released_policy_digest(runs):
    record = yaml.safe_load((runs.root / "exemplar/config.yaml").read_text())["run"]
    assert record["inputs"]["policy"] == "cd87598b202a282c"


@pytest.mark.parametrize("method", METHOD_KEYS)
def test_checkpoint_has_version_2_keys(method, runs):
    checkpoint = runs.checkpoints[method]
    assert (checkpoint["format"], checkpoint["version"]) == ("reid-checkpoint", 2)
    assert set(checkpoint) == CHECKPOINT_KEYS[2] | OPTIONAL_CHECKPOINT_KEYS
    keys = {key.split(".")[0] if key.startswith(("network.", "teacher.")) else key for key in checkpoint["method"]}
    assert keys == METHOD_KEYS[method][2]


@pytest.mark.parametrize("method", METHOD_KEYS)
def test_migrate_checkpoint_maps_version_1_keys_to_version_2(method):
    content = dict.fromkeys(CHECKPOINT_KEYS[1]) | {"version": 1, "method": dict.fromkeys(METHOD_KEYS[method][1])}
    migrated = migrate_checkpoint(content)
    assert set(migrated) == CHECKPOINT_KEYS[2] | OPTIONAL_CHECKPOINT_KEYS
    assert set(migrated["method"]) == METHOD_KEYS[method][2]


def test_migrate_checkpoint_keeps_each_value_under_its_new_key():
    buffers = {"cluster_of": 1, "proxy_of": 2, "neighbours_on": 3}
    migrated = migrate_checkpoint({"version": 1, "method": buffers, "table": 4})
    assert migrated["method"] == {"pseudo_labels": 1, "proxy_labels": 2, "neighbourhood_weight": 3}
    assert migrated["batch_indices"] == 4


def test_search_record_has_released_field_names(runs):
    record = json.loads((runs.root / "camera_aware/search.json").read_text())
    assert record["format"] == "reid-search"
    assert set(record) == {"format", "version", "costs", "effects"} | {"proposals"}  # the last is newer
    assert set(record["effects"]["Blur"]) == {"harm", "gap", "framing", "background"}


def test_feature_file_has_released_field_names(runs, tmp_path):
    pipeline.embed(runs.root / "camera_aware/model.safetensors", runs.target, tmp_path / "features.npz")
    released_names = {"format", "version", "features", "paths", "ids", "cameras", "splits", "model"}
    newer_names = {"tracks", "times", "hashes", "origin", "norms"}
    with np.load(tmp_path / "features.npz") as arrays:
        assert arrays["format"] == "reid-embeddings"
        assert set(arrays) == released_names | newer_names


def test_model_has_released_fingerprint(tmp_path):
    save_model(make_constant_network(ARCHITECTURE), tmp_path / "model.safetensors")
    assert Model(tmp_path / "model.safetensors", "cpu").fingerprint == FINGERPRINT


def test_fingerprint_ignores_added_architecture_field_at_its_default():
    assert compute_fingerprint(make_constant_network(ExtendedArchitecture(**asdict(ARCHITECTURE)))) == FINGERPRINT


def test_fingerprint_covers_added_architecture_field_with_other_value():
    architecture = ExtendedArchitecture(**asdict(ARCHITECTURE), added_field=4)
    assert compute_fingerprint(make_constant_network(architecture)) != FINGERPRINT
