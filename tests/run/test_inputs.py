import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from run_helpers import SMALL_PAPER_OVERRIDES

from reid import ReidError, pipeline
from reid.data.readers import read_dataset
from reid.run.preparation import open_job

Crop = namedtuple("Crop", "path identity camera split")


def write_manifest(path, data_directory, get_camera):
    """List the crops of `data_directory` in `path`, each with the camera name `get_camera(crop)`."""
    table = read_dataset(data_directory).crops
    crops = map(Crop._make, zip(table.paths, table.ids, table.cameras, table.splits, strict=True))
    rows = [f"{crop.path},{crop.identity},{get_camera(crop)},{crop.split}" for crop in crops]
    path.write_text("\n".join(["path,id,camera,split", *rows]))
    return path


def test_train_rejects_corrupt_image_and_starts_after_its_removal(source, tmp_path, recipe):
    data_directory = shutil.copytree(source, tmp_path / "data")
    corrupt_path = data_directory / "query/0009_c1s1_000099_00.jpg"
    corrupt_path.touch()
    with pytest.raises(ReidError, match=corrupt_path.name):
        pipeline.train(data_directory, tmp_path / "run", config=recipe)
    assert not (tmp_path / "run/model.safetensors").exists()
    corrupt_path.unlink()
    assert pipeline.train(data_directory, tmp_path / "run", config=recipe)["source_test"]["queries_scored"] == 6


def test_adapt_names_minimum_image_count_for_small_target(write_images, recipe):
    root = write_images("crops/a.png", "crops/b.png")
    with pytest.raises(ReidError, match="at least 12"):
        pipeline.adapt(root / "crops", root / "run", config=recipe)


@pytest.mark.parametrize(
    "get_training_camera",
    [lambda crop: "", lambda crop: Path(crop.path).stem, lambda crop: crop.camera if crop.identity < "3" else ""],
    ids=["blank", "unique per image", "partly blank"],
)
def test_adapt_accepts_blank_or_unique_camera_names(finished_run, target, get_training_camera, tmp_path, recipe):
    manifest = write_manifest(
        tmp_path / "list.csv", target, lambda crop: get_training_camera(crop) if crop.split == "train" else crop.camera
    )
    model = finished_run.directory / "source.safetensors"
    results = pipeline.adapt(manifest, tmp_path / "run", model=model, config=recipe)
    assert results["source_only"] == finished_run.results["source_only"] and np.isfinite(results["adapted"]["mAP"])


def test_run_rejects_single_test_camera_unless_camera_rule_is_disabled(
    source, target, tiny_overrides, tmp_path, make_recipe
):
    manifest = write_manifest(tmp_path / "list.csv", target, lambda crop: "1")
    with pytest.raises(ReidError, match=r"evaluate\.camera_rule false"):
        pipeline.run(source, manifest, tmp_path / "run", config="cpu", overrides=tiny_overrides)
    assert not (tmp_path / "run").exists()
    recipe = make_recipe("cpu", {"evaluate.camera_rule": False})
    assert "adapted" in pipeline.adapt(manifest, tmp_path / "run", config=recipe)


def test_evaluate_never_matches_file_with_itself_without_cameras(finished_run, write_images):
    root = write_images("a.png", "b.png", "c.png")
    rows = ["a.png,1,query", "b.png,2,query", "a.png,1,gallery", "b.png,2,gallery", "c.png,2,gallery"]
    (root / "list.csv").write_text("\n".join(["path,id,split", *rows]))
    scores = pipeline.evaluate(finished_run.directory / "model.safetensors", root / "list.csv")
    assert (scores["queries_scored"], scores["queries_skipped"]) == (1, 1)


def test_adapt_uses_camstyle_images_unless_style_is_features(target, tmp_path, make_recipe):
    def adapt_and_read_model(data_directory, name, style="auto"):
        recipe = make_recipe("paper", SMALL_PAPER_OVERRIDES | {"adapt.paper.style": style})
        pipeline.adapt(data_directory, tmp_path / name, config=recipe)
        return (tmp_path / name / "model.safetensors").read_bytes()

    styled_target = shutil.copytree(target, tmp_path / "styled")
    camstyle_directory = styled_target / "bounding_box_train_camstyle"
    camstyle_directory.mkdir()
    crops = read_dataset(styled_target).crops.select_splits("train")
    for path, camera in zip(crops.paths, crops.cameras, strict=True):
        for style_camera in set("1234") - {camera}:
            shutil.copy(path, camstyle_directory / f"{Path(path).stem}_fake_{camera}to{style_camera}.jpg")
    model_without_camstyle = adapt_and_read_model(target, "absent")
    assert adapt_and_read_model(styled_target, "used") != model_without_camstyle
    assert adapt_and_read_model(styled_target, "ignored", style="features") == model_without_camstyle


def test_open_job_separates_equal_identity_names_of_two_sources(source, target, tmp_path, recipe):
    with open_job("train", tmp_path, recipe, None, stage_names=[], source=[source, target]) as job:
        assert len(set(job.source.labels)) == 8 + 6


def test_train_accepts_three_identities_of_which_one_has_single_image(write_images, recipe):
    image_counts = (8, 8, 1)
    names = [f"people/{identity}/{index}.png" for identity, count in enumerate(image_counts) for index in range(count)]
    data_directory = write_images(*names) / "people"
    pipeline.train(data_directory, data_directory / "run", config=recipe)
    assert pipeline.embed(data_directory / "run/model.safetensors", data_directory).features.shape[0] == 17


def test_adapt_warns_of_grayscale_camera_and_single_image_camera(target, tmp_path, capsys, recipe):
    data_directory = shutil.copytree(target / "bounding_box_train", tmp_path / "data")
    for path in data_directory.glob("*_c2*"):
        Image.open(path).convert("L").save(path)
    shutil.copy(path, data_directory / "0001_c9s1_000000_00.jpg")
    verdict = pipeline.adapt(data_directory, tmp_path / "run", config=recipe)["verdict"]
    stderr = capsys.readouterr().err
    assert np.isfinite(list(verdict["after"].values())).all() and "unnamed: 9" in stderr and "grey images: 2," in stderr


def test_run_rejects_source_with_copy_of_target_gallery_image(source, target, tiny_overrides, tmp_path):
    leaking_source = shutil.copytree(source, tmp_path / "source")
    gallery_path = min((target / "bounding_box_test").iterdir())
    shutil.copy(gallery_path, leaking_source / "bounding_box_train/0099_c1s1_000000_00.jpg")
    with pytest.raises(ReidError, match=r"1 test images .* identical content"):
        pipeline.run(leaking_source, target, tmp_path / "run", config="cpu", overrides=tiny_overrides)
