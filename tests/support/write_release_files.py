"""Write one stored file of each kind with release 0.2.1, and record that release's answers for them.

Usage: PYTHONPATH=RELEASE_CHECKOUT python write_release_files.py, in an empty directory. The imports below are those of
the release, so this script does not run with the current package.
"""

import json
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import yaml

import reid
from reid import pipeline
from reid.data.synthetic import SOURCE_CAMERAS, TARGET_CAMERAS, draw_domain
from reid.training import loop

RECIPE_BY_METHOD = {"camera_aware": "cpu", "exemplar": "paper-cpu"}
SETTINGS = {
    "device": "cpu",
    "precision": "float32",
    "checkpoint_seconds": 0.0,
    "model": {"backbone": "resnet10", "channels": 8, "weights": "none", "height": 32, "width": 16},
    "search": {"steps": 2, "trials": 3, "images": 16, "keep": 2, "splits": 1, "margin": 10.0},
    "train": {"steps": 24, "batch": 16},
    "adapt": {"steps": 30, "rounds": 5, "batch": 16},
    "report": {"pictures": False},
}
# In adaptation this step lies inside the fourth of five rounds, so resuming needs the stored batch indices,
# pseudo-labels and neighbourhood weight, and then begins a new round.
INTERRUPTION_STEP = 20
INTERRUPTIONS = [("camera_aware", "adapt"), ("exemplar", "adapt"), ("camera_aware", "train")]


def write_interrupted_run(method, stage_name):
    """Start the run of `method`, and interrupt it as Ctrl-C does after a checkpoint of `stage_name`."""
    save_checkpoint = loop.save_checkpoint

    def save_and_interrupt(path, module, optimizer, state):
        save_checkpoint(path, module, optimizer, state)
        if path.name == f"checkpoint-{stage_name}.pt" and state.step == INTERRUPTION_STEP:
            raise KeyboardInterrupt

    with patch.object(loop, "save_checkpoint", save_and_interrupt), suppress(KeyboardInterrupt):
        pipeline.run("source", "target", f"interrupted/{method}-{stage_name}", config=f"{method}.yaml")


def write_runs():
    for method, recipe in RECIPE_BY_METHOD.items():
        Path(f"{method}.yaml").write_text(yaml.safe_dump({"base": recipe, **SETTINGS}))
        pipeline.run("source", "target", f"finished/{method}", config=f"{method}.yaml")
    for method, stage_name in INTERRUPTIONS:
        write_interrupted_run(method, stage_name)
    # This run's config.yaml holds digests of its model and of its policy's repr.
    pipeline.adapt(
        "target",
        "finished/given-policy",
        model="finished/camera_aware/source.safetensors",
        policy="finished/camera_aware/policy.json",
        config="camera_aware.yaml",
    )


def write_retrieval_files():
    model_path, policy_path = "finished/camera_aware/model.safetensors", "finished/camera_aware/policy.json"
    model, policy = reid.Model(model_path, "cpu"), reid.Policy.load(policy_path)
    query_paths = sorted(map(str, Path("target/query").iterdir()))
    np.save("query-features.npy", model.embed(query_paths))
    images = torch.randint(256, (32, 3, 32, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(0)
    np.savez("augmented.npz", inputs=images.numpy(), outputs=reid.PolicyTransform(policy)(images).numpy())
    pipeline.embed(model_path, "target", "features.npz")
    pipeline.index(model_path, "target", out="index")
    answers = {
        "fingerprint": model.fingerprint,
        "policy_repr": repr(policy),
        "scores": pipeline.evaluate(features="features.npz"),
        "threshold": pipeline.threshold(features="features.npz", rate=0.1),
        "matches": pipeline.match(model_path, query_paths, "index"),
        "centred_matches": pipeline.match(model_path, "target", "index", centre_cameras=True),
    }
    Path("answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    assert reid.__version__ == "0.2.1", f"Imported reid {reid.__version__} from {reid.__file__}."
    torch.set_num_threads(1)
    draw_domain(Path("source"), SOURCE_CAMERAS, train_people=12, test_people=0, shots=3, seed=0)
    draw_domain(Path("target"), TARGET_CAMERAS, train_people=10, test_people=6, shots=3, seed=0)
    write_runs()
    write_retrieval_files()
