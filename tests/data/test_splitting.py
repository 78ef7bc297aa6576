import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from reid import pipeline
from reid.data.crop_table import CropTable
from reid.data.dataset import Dataset
from reid.data.readers import read_dataset
from reid.data.splitting import _select_queries, split_dataset
from reid.utils.errors import ReidError


@pytest.mark.parametrize("seed", range(6))
def test_split_gives_disjoint_identities_and_a_match_for_every_query(write_images, seed):
    rng = np.random.default_rng(seed)
    identity_index_pairs = [
        (identity, index) for identity in range(1, 11) for index in range(rng.integers(1, 7) if seed else 6)
    ]
    root = write_images(
        *(f"crops/{identity}_c{rng.integers(3)}_{index}.png" for identity, index in identity_index_pairs)
    )
    pipeline.split(root / "crops", root / "lists/split.csv", seed=seed)
    crops = read_dataset(root / "lists/split.csv").crops
    train, query, gallery = map(crops.select_splits, ("train", "query", "gallery"))
    assert len(set(crops.paths)) == len(identity_index_pairs)
    assert all(Path(path).exists() for path in crops.paths)
    assert len(query)
    assert not set(train.ids) & set(gallery.ids)
    for identity, camera in zip(query.ids, query.cameras, strict=True):
        assert ((gallery.ids == identity) & (gallery.cameras != camera)).any()


def test_select_queries_matches_quadratic_reference(rng):
    for _ in range(300):
        rows = list(range(rng.integers(2, 8)))
        cameras = rng.choice(["", "a", "b", "c"][: rng.integers(1, 5)], len(rows))
        exclusion_keys, expected = np.where(cameras == "", np.array(rows, str), cameras), []
        for candidate in {cameras[row]: row for row in rows}.values():
            queries = [*expected, candidate]
            if all(
                any(exclusion_keys[query] != exclusion_keys[row] for row in rows if row not in queries)
                for query in queries
            ):
                expected = queries
        assert _select_queries(rows, cameras, exclusion_keys) == (expected or [0])


def test_split_dataset_executed_line_count_does_not_grow_with_cameras_per_identity():
    def count_executed_lines(camera_count):
        rows, events = np.arange(1200), []
        labels = {"ids": (rows // camera_count).astype(str), "cameras": (rows % camera_count).astype(str)}
        previous_trace = sys.gettrace()

        def record_event(*_):
            events.append(None)
            return record_event

        sys.settrace(record_event)
        try:
            split_dataset(Dataset(Path(), CropTable.from_columns(rows.astype(str), **labels)), 1, 0)
        finally:
            sys.settrace(previous_trace)
        return len(events)

    assert count_executed_lines(150) < 1.2 * count_executed_lines(15)


def test_split_preserves_tracks_and_times(write_images):
    root = write_images(
        *(f"crops/{identity}/{track}/{time}.png" for identity in "ab" for track, time in (("x", 0.5), ("y", 7)))
    )
    options = {"layout": "id/track", "pattern": r"(?P<time>[\d.]+)\.png"}
    pipeline.split(root / "crops", root / "split.csv", **options)
    original_crops, manifest_crops = (
        read_dataset(root / "crops", **options).crops,
        read_dataset(root / "split.csv").crops,
    )
    assert set(zip(original_crops.paths, original_crops.tracks, original_crops.times, strict=True)) == set(
        zip(manifest_crops.paths, manifest_crops.tracks, manifest_crops.times, strict=True)
    )


def test_split_escapes_formulas_and_rejects_overwriting_different_manifest(write_images):
    identities = {"=1+1", "@b", "a;=1+1"}
    root = write_images(*(f"{identity}/{stem}.png" for identity in sorted(identities) for stem in "ab"))
    for _ in range(2):
        pipeline.split(root, root / "split.csv")
    for separator in ",;":
        rows = csv.reader((root / "split.csv").read_text().splitlines(), delimiter=separator)
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
    crops = read_dataset(root / "split.csv").crops
    assert set(crops.ids) == identities
    assert all(Path(path).exists() for path in crops.paths)
    with pytest.raises(ReidError, match="exists with different content"):
        pipeline.split(root, root / "split.csv", test_share=1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
@pytest.mark.parametrize("name", [b"Zo\xeb", b"two\nlines"])
def test_split_fails_without_output_for_name_invalid_in_manifest(write_images, run_cli, name):
    root = write_images(*(f"crops/{identity}/{stem}.png" for identity in ("ann", os.fsdecode(name)) for stem in "ab"))
    for _ in range(2):
        exit_status, _, stderr = run_cli("split", root / "crops", "--out", root / "split.csv")
        assert exit_status == 2
        assert "Rename it" in stderr
        assert not (root / "split.csv").exists()


def test_split_skips_and_counts_benchmark_distractors(write_images):
    root = write_images(
        *(f"bounding_box_test/{identity}_c{camera}_a.png" for identity in ("0000", 5) for camera in "12")
    )
    assert pipeline.split(root, root / "split.csv")["skipped"] == {"benchmark distractors": 2}
    assert set(read_dataset(root / "split.csv").crops.ids) == {"5"}
