import csv
import shutil

import numpy as np
import pytest

from reid import ReidError, pipeline
from reid.data.store import ImageStore
from reid.data.synthetic import TARGET_CAMERAS, generate_domain
from reid.run import results, stages
from reid.run.held_out import read_held_out_split
from reid.utils.files import read_json


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Tracks of two crops, one for each person and camera."""
    directory = generate_domain(
        tmp_path_factory.mktemp("data") / "site", TARGET_CAMERAS, 30, 0, images_per_camera=2, seed=0
    )
    paths = sorted(directory.rglob("*.jpg"))
    with (directory / "tracks.csv").open("w", newline="") as file:
        rows = [(path.relative_to(directory), path.name[6], path.name[:4]) for path in paths]
        csv.writer(file).writerows([("path", "camera", "track"), *rows])
    return directory / "tracks.csv"


@pytest.fixture(scope="module")
def run_directory(manifest, make_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    pipeline.adapt(manifest, directory, config=make_recipe("cpu", {"report.pictures": False}))
    return directory


@pytest.mark.parametrize("method", ["camera_aware", "exemplar"])
def test_adaptation_reads_no_held_out_image(manifest, make_recipe, tmp_path, monkeypatch, method):
    read_rows, get_images, fit_method = set(), ImageStore.get_images, stages.fit_method

    def record_rows(store, indices):
        read_rows.update(store._get_pixel_rows(indices).tolist())
        return get_images(store, indices)

    def fit_and_record_rows(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(ImageStore, "get_images", record_rows)
            return fit_method(*arguments, **options)

    monkeypatch.setattr(stages, "fit_method", fit_and_record_rows)
    recipe = make_recipe("cpu", {"adapt.method": method, "report.pictures": False})
    verdict = pipeline.adapt(manifest, tmp_path, config=recipe)["verdict"]
    split = read_held_out_split(tmp_path)
    assert read_rows == set(np.flatnonzero(~split.is_held_out))
    assert verdict["margins"]["fine"]["groups"] == split.held_out_count == split.is_held_out.sum() / 2 >= 10


def test_verdict_worse_restores_starting_model_also_after_interruption(manifest, run_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(run_directory, tmp_path / "run")
    adapted_path = min(directory.glob("rejected.safetensors"), default=directory / "model.safetensors")
    adapted_bytes, source_bytes = adapted_path.read_bytes(), (directory / "source.safetensors").read_bytes()
    margin = {"groups": 10, "before": 1.0, "after": 0.5, "interval": [-0.6, -0.4]}
    monkeypatch.setattr(results, "compare_margins_by_scale", lambda *_: {"fine": margin})
    for _ in range(2):
        (directory / "results.json").unlink()
        verdict = pipeline.adapt(manifest, directory)["verdict"]
        assert verdict["outcome"] == "worse" and "is therefore the starting model" in verdict["reasons"][-1]
        assert (directory / "model.safetensors").read_bytes() == source_bytes != adapted_bytes
        assert (directory / "rejected.safetensors").read_bytes() == adapted_bytes


def test_resuming_refuses_changed_tracks(manifest, run_directory):
    changed_manifest = manifest.with_name("changed.csv")
    changed_manifest.write_text(manifest.read_text().replace(",0001\n", ",0002\n"))
    with pytest.raises(ReidError, match="tracks and times was"):
        pipeline.adapt(changed_manifest, run_directory)


def test_small_target_holds_out_nothing_and_is_never_improved(finished_run):
    assert read_held_out_split(finished_run.directory) is None
    verdict = finished_run.results["verdict"]
    assert verdict["outcome"] != "improved" and "No images were held out" in verdict["reasons"][0]


def test_compare_uses_held_out_images_of_run_and_agrees_with_verdict(manifest, run_directory):
    adapted_path = min(run_directory.glob("rejected.safetensors"), default=run_directory / "model.safetensors")
    models = {"before": run_directory / "source.safetensors", "after": adapted_path}
    ranking = pipeline.compare(list(models.values()), manifest)
    margins = read_json(run_directory / "results.json")["verdict"]["margins"].values()
    assert {row["model"]: row["margin"] for row in ranking} == {
        str(path): pytest.approx(np.mean([margin[key] for margin in margins]), abs=1e-3) for key, path in models.items()
    }
    assert ranking[0]["margin"] >= ranking[1]["margin"] and ranking[0]["interval"] == [0, 0]


def test_compare_refuses_one_model_and_small_data(manifest, target, model_path):
    with pytest.raises(ReidError, match="at least two models"):
        pipeline.compare([model_path], manifest)
    with pytest.raises(ReidError, match="at least 60 tracks"):
        pipeline.compare([model_path, model_path], target)
