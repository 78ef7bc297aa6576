import io
import os
import shutil
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from reid import ReidError, pipeline
from reid.data.manifest_writer import write_manifest
from reid.data.readers import read_dataset

requires_symlinks = pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")


@requires_symlinks
@pytest.mark.parametrize("duplicate_file", [os.symlink, os.link, shutil.copy])
@pytest.mark.parametrize(("has_cameras", "has_ids"), [(False, True), (True, True), (True, False)])
def test_evaluate_excludes_duplicate_of_query_from_gallery(
    model_path, target, duplicate_file, has_cameras, has_ids, tmp_path
):
    crops = read_dataset(target).crops.select_splits("query", "gallery")
    crops = crops if has_cameras else crops.with_columns(cameras="")
    write_manifest(crops, tmp_path / "clean.csv")
    duplicate_file(crops.paths[0], tmp_path / "copy.jpg")
    (tmp_path / "leaky.csv").write_text(
        (tmp_path / "clean.csv").read_text() + f"copy.jpg,{crops.ids[0] * has_ids},,gallery\n"
    )
    is_kept = (np.arange(len(crops)) == 0) | crops.gallery_mask
    scores = []
    for name in ("clean", "leaky"):
        header, *rows = (tmp_path / f"{name}.csv").read_text().splitlines()
        crop_rows, duplicate_rows = np.array(rows[: len(crops)]), rows[len(crops) :]
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *crop_rows[is_kept], *duplicate_rows]))
        pipeline.embed(model_path, tmp_path / f"{name}.csv", tmp_path / "all.npz")
        scores += [
            pipeline.evaluate(model_path, tmp_path / f"{name}.csv")["mAP"],
            pipeline.evaluate(features=tmp_path / "all.npz")["mAP"],
        ]
    assert len(set(scores)) == 1


@requires_symlinks
def test_match_excludes_every_link_to_the_query(model_path, write_images):
    root = write_images("query.png", "gallery/a.png", "gallery/b.png")
    for index in range(4):
        (os.link if index % 2 else os.symlink)(root / "query.png", root / f"gallery/link{index}.png")
    (result,) = pipeline.match(model_path, root / "query.png", root / "gallery", top=2)
    assert sorted(match["path"] for match in result["matches"]) == [str(root / f"gallery/{name}.png") for name in "ab"]


@pytest.mark.parametrize("has_splits", [True, False])
def test_threshold_from_features_equals_threshold_from_data(model_path, target, has_splits, tmp_path):
    crops = read_dataset(target).crops
    is_unlabelled = crops.gallery_mask & (np.arange(len(crops)) % 2 == 0)
    crops = crops.with_columns(
        ids=np.where(is_unlabelled, "", crops.ids), splits=crops.splits if has_splits else "train"
    )
    write_manifest(crops, tmp_path / "list.csv")
    pipeline.embed(model_path, tmp_path / "list.csv", tmp_path / "all.npz")
    data_result = pipeline.threshold(model_path, tmp_path / "list.csv", rate=0.2)
    features_result = pipeline.threshold(features=tmp_path / "all.npz", rate=0.2)
    assert features_result["threshold"] == pytest.approx(data_result["threshold"], abs=1e-5)
    assert features_result["false_pairs"] == data_result["false_pairs"] == (96 if has_splits else 2328)


def test_evaluate_uses_test_split_as_query_and_gallery(model_path, target, tmp_path):
    crops = read_dataset(target).crops
    rows = [
        f"{path},{identity},{camera}"
        for path, identity, camera in zip(crops.paths, crops.ids, crops.cameras, strict=True)
    ]
    train_rows, test_rows = [f"{row},train" for row in rows[:48]], rows[48:]
    (tmp_path / "test.csv").write_text(
        "\n".join(["path,identity,camid,subset", *train_rows, *(f"{row},test" for row in test_rows)])
    )
    explicit_rows = [f"{row},{split}" for split in ("query", "gallery") for row in test_rows]
    (tmp_path / "explicit.csv").write_text("\n".join(["path,id,camera,split", *explicit_rows]))
    scores = pipeline.evaluate(model_path, tmp_path / "test.csv")
    assert (
        scores["queries_scored"] == 32
        and scores["mAP"] == pipeline.evaluate(model_path, tmp_path / "explicit.csv")["mAP"]
    )


def test_evaluate_gives_equal_scores_for_mat_and_npz(rng, tmp_path):
    arrays = {}
    for split, count in (("query", 10), ("gallery", 40)):
        arrays |= {
            f"{split}_f": rng.normal(size=(count, 8)),
            f"{split}_label": rng.integers(-1, 4, count).astype(float),
        }
        arrays[f"{split}_cam"] = rng.integers(3, size=count)
    savemat(tmp_path / "result.mat", arrays)
    suffixes = {"f": "features", "label": "ids", "cam": "cameras"}
    np.savez(
        tmp_path / "result.npz",
        **{f"{key.split('_')[0]}_{suffixes[key.split('_')[1]]}": value for key, value in arrays.items()},
    )
    assert pipeline.evaluate(features=tmp_path / "result.mat") == pipeline.evaluate(features=tmp_path / "result.npz")


def test_evaluate_rejects_npz_with_oversized_declared_shape(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 512)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("query_features.npy", header.getvalue())
    with pytest.raises(ReidError, match="declares the shape"):
        pipeline.evaluate(features=tmp_path / "huge.npz")
