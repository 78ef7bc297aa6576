"""Seeded random trees and manifests. The files are empty, since reading a data set opens no image."""

import csv
import random

import pytest

from reid.data.readers import read_dataset
from reid.utils.errors import ReidError

DIRECTORY_NAMES = [
    "train",
    "Gallery",
    "query",
    "test",
    "val",
    "bounding_box_train",
    "gt_bbox",
    "cam1",
    "0",
    "-1",
    "Zoë",
]
FILE_STEMS = ["{}", "{:04d}_c1s1_000001_00", "-1_c2s1_{:06d}_00", "20260102_c3_{}", "frame {}"]
SPLIT_SPELLINGS = {"train": "train", "Train": "train", "QUERY": "query", "gallery": "gallery"}
UNUSABLE_IMAGE_NAMES = ["._a.jpg", ".cache/a.png", "__MACOSX/b.jpg", "c.heic", "d.GIF"]
NON_IMAGE_NAMES = ["Thumbs.db", ".lock", "notes.txt", "config.yaml", "index.json"]
COLUMN_SPELLINGS = {
    "path": ["path", "Path", "FILE", "img_path"],
    "id": ["id", "ID", "pid", "Person ID", "identity"],
    "camera": ["camera", "camid", "Camera_ID", "cam"],
    "split": ["split", "Subset"],
    "track": ["track", "track_id", "Tracklet"],
    "time": ["time", "Timestamp", "time (s)"],
}
COLUMN_BY_FIELD = {"id": "ids", "camera": "cameras", "split": "splits", "track": "tracks", "time": "times"}


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return str(path)


def create_unusable_files(root, rng):
    """Create files that no reader uses in random directories of `root`. Return the paths of the images among them."""
    directories = [root, *sorted(path for path in root.rglob("*") if path.is_dir())]
    for name in rng.sample(NON_IMAGE_NAMES, 2):
        create_file(rng.choice(directories) / name)
    return [create_file(rng.choice(directories) / name) for name in rng.sample(UNUSABLE_IMAGE_NAMES, rng.randrange(4))]


def list_used_and_skipped_paths(dataset):
    return sorted([*dataset.crops.paths, *(path for paths in dataset.skipped.values() for path in paths)])


def get_labels_by_path(crops, fields):
    return {
        path: {field: getattr(crops, COLUMN_BY_FIELD[field])[row] for field in fields}
        for row, path in enumerate(crops.paths)
    }


def test_read_dataset_uses_or_skips_every_image_of_random_tree(tmp_path):
    read_count = 0
    for seed in range(150):
        rng, root = random.Random(seed), tmp_path / str(seed)
        names = rng.sample(DIRECTORY_NAMES, rng.randint(1, 4))
        max_depth = rng.randrange(4)
        stem = rng.choice(FILE_STEMS)
        depths = [max_depth if rng.random() < 0.9 else rng.randrange(4) for _ in range(rng.randint(1, 20))]
        paths = [
            create_file(root.joinpath(*rng.choices(names, k=depth), stem.format(index) + rng.choice([".jpg", ".PNG"])))
            for index, depth in enumerate(depths)
        ]
        paths += create_unusable_files(root, rng)
        for options in (
            {},
            {"role": "target"},
            {"role": "query"},
            {"pattern": "^(?P<camera>[^/]+)/"},
            {"pattern": r"(?P<id>\d)\."},
        ):
            try:
                dataset = read_dataset(root, **options)
            except ReidError as error:
                assert "--layout" in str(error) or "contains no images to use" in str(error)
            else:
                assert list_used_and_skipped_paths(dataset) == sorted(paths), (seed, options)
                read_count += 1
    assert read_count > 500


@pytest.mark.parametrize("seed", range(30))
def test_read_dataset_returns_written_labels_for_random_layout(seed, tmp_path):
    rng, expected = random.Random(seed), {}
    levels = rng.sample([*COLUMN_BY_FIELD, "-", "-"], rng.randint(1, 4))
    choices = {"split": list(SPLIT_SPELLINGS), "time": ["0", "12.5", "1767312000"]}
    for index in range(rng.randint(1, 20)):
        names = [rng.choice(choices.get(level, DIRECTORY_NAMES)) for level in levels]
        labels = {"id": "", "camera": "", "split": "train", "track": ""} | dict(zip(levels, names, strict=True))
        labels.pop("-", None)
        labels["split"] = SPLIT_SPELLINGS[labels["split"]]
        if "time" in labels:
            labels["time"] = float(labels["time"])
        expected[create_file(tmp_path.joinpath(*names, f"{index}.jpg"))] = labels
    skipped_paths = [*create_unusable_files(tmp_path, rng), create_file(tmp_path / "top_level.png")]
    dataset = read_dataset(tmp_path, layout="/".join(levels), role="target")
    assert get_labels_by_path(dataset.crops, labels) == expected
    assert list_used_and_skipped_paths(dataset) == sorted([*expected, *skipped_paths])


@pytest.mark.parametrize("seed", range(30))
def test_read_dataset_returns_written_labels_for_random_manifest(seed, tmp_path):
    rng, expected, rows = random.Random(seed), {}, []
    fields = rng.sample(list(COLUMN_BY_FIELD), rng.randint(0, 5))
    columns, separator = rng.sample([*fields, "path", "notes"], len(fields) + 2), rng.choice(",;\t|")
    for index in range(rng.randint(2, 20)):
        cells = {field: rng.choice(DIRECTORY_NAMES) for field in ("id", "camera", "track")}
        cells |= {
            "path": f"{rng.choice(DIRECTORY_NAMES)}/{index}.jpg",
            "notes": rng.choice(["", 'a "b", c; d', "two\nlines"]),
        }
        cells |= {"split": rng.choice([*SPLIT_SPELLINGS, "val"] if index else ["train"]), "time": index + 0.25}
        if "split" not in fields or cells["split"] != "val":
            labels = cells | {"split": SPLIT_SPELLINGS.get(cells["split"])}
            expected[str(tmp_path / cells["path"])] = {field: labels[field] for field in fields}
        cells["time"] = str(cells["time"]).replace(".", "," if separator == ";" else ".")
        blank_rows = [[]] * rng.randrange(2)
        rows += [[cells[name] for name in columns], *blank_rows]
    header = [rng.choice(COLUMN_SPELLINGS.get(name, [name])) for name in columns]
    with (tmp_path / "list.csv").open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as stream:
        title_rows = [["Site A"], []] * rng.randrange(2)
        csv.writer(stream, delimiter=separator).writerows([*title_rows, header, *rows])
    dataset = read_dataset(tmp_path / "list.csv")
    assert get_labels_by_path(dataset.crops, fields) == expected
    assert len(list_used_and_skipped_paths(dataset)) == len(list(filter(None, rows)))
