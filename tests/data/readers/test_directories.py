import os
import re
import zipfile

import pytest

from reid import pipeline
from reid.data.readers import read_dataset
from reid.utils.errors import ReidError

CAMERA_PATTERN = "^(?P<camera>[^/]+)/"
MSMT_NAMES = [f"0000/0000_00{index}_{camera:02d}_0303morning_0015_0.jpg" for index, camera in enumerate((1, 14, 2, 5))]


def get_labels(dataset, *columns):
    return list(zip(*(getattr(dataset.crops, name) for name in columns or ("ids", "cameras")), strict=True))


def count_skipped_images(dataset):
    return sum(map(len, dataset.skipped.values()))


@pytest.mark.parametrize(
    ("directories", "name"),
    [
        (("bounding_box_train", "query", "bounding_box_test"), "{:04d}_c{}_f0046985.jpg"),
        (("detected/bounding_box_train", "detected/query", "detected/bounding_box_test"), "{:04d}_c{}_17.png"),
        (("bounding_box_train", "query", "bounding_box_test"), "{}_c{}s1_0.jpg"),
        (("VeRi/image_train", "VeRi/image_query", "VeRi/image_test"), "{:04d}_c{:03d}_00030600_0.jpg"),
        (("Train", "Query", "Gallery"), "{0}/shot_c{1}_a.BMP"),
        (("train", "query", "test"), "{0:04d}/{0:04d}_c{1}s1_000001_00.jpg"),
    ],
)
def test_read_dataset_parses_labels_and_splits_for_market_variants(write_images, directories, name):
    label_pairs = [(3, 10), (4, 8), (4, 3)]
    names = (f"{directory}/{name.format(*labels)}" for directory, labels in zip(directories, label_pairs, strict=True))
    dataset = read_dataset(write_images(*names))
    expected = [("3", "10", "train"), ("4", "8", "query"), ("4", "3", "gallery")]
    assert get_labels(dataset, "ids", "cameras", "splits") == expected
    assert not dataset.warnings


def test_read_dataset_counts_market_junk_and_auxiliary_images_as_skipped(write_images):
    train = ["0007_c12s1_000001_00.jpg", "0007_c1s1_000002_00.JPG", "-1_c1s1_000003_00.jpg", "._0007_c1s1_0_00.jpg"]
    gallery = ["0000_c2s1_000001_00.jpg", "-1_c2s1_000001_00.jpg", "0009_c2s1_000001_00.jpg"]
    names = [f"bounding_box_train/{name}" for name in train] + [f"bounding_box_test/{name}" for name in gallery]
    root = write_images(*names, "Query/0009_c1s1_000001_00.jpg", "gt_bbox/a.jpg", "more/a.jpg")
    dataset = read_dataset(root)
    assert get_labels(dataset) == [("", "1"), ("7", "12"), ("7", "1"), ("9", "1"), ("0", "2"), ("9", "2")]
    assert [len(paths) for paths in dataset.skipped.values()] == [1, 1, 1, 1]
    assert len(dataset.warnings) == 1
    assert "more/a.jpg" in dataset.warnings[0]


@pytest.mark.parametrize("directory", ["crops", "set/train"])
def test_read_dataset_keeps_identities_0_and_minus_1_outside_benchmark(write_images, directory):
    dataset = read_dataset(write_images(*(f"{directory}/{identity}_c1_1.jpg" for identity in ("-1", "0000", "5"))))
    assert list(dataset.crops.ids) == ["-1", "0", "5"]
    assert not dataset.crops.is_distractor.any()


def test_read_dataset_rejects_directory_with_two_data_sets(write_images):
    root = write_images(*(f"{name}/bounding_box_train/0001_c1_1.png" for name in ("detected", "labeled")))
    with pytest.raises(ReidError, match=r"several data sets.*detected.*labeled"):
        read_dataset(root)


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_read_dataset_skips_and_counts_msmt17_validation_list(write_images, train, test):
    directories = [train, train, test, test]
    root = write_images(
        *(f"MSMT17/{directory}/{name}" for directory, name in zip(directories, MSMT_NAMES, strict=True))
    )
    with pytest.raises(ReidError, match=r"list_train\.txt"):
        read_dataset(root)
    for split, name in zip(("train", "val", "query", "gallery"), MSMT_NAMES, strict=True):
        (root / f"MSMT17/list_{split}.txt").write_bytes(f"{name} 0\r\n\r\n".encode())
    dataset = read_dataset(root)
    assert get_labels(dataset) == [("train 0", "1"), ("test 0", "2"), ("test 0", "5")]
    assert "1 left out: in a validation split" in dataset.describe()


def test_read_dataset_rejects_train_and_test_with_same_directory_names(write_images):
    root = write_images(*(f"{split}/{identity:04d}/a.jpg" for split in ("train", "test") for identity in range(3)))
    with pytest.raises(ReidError, match=r"(?s)list_train\.txt.*--layout split/id"):
        read_dataset(root)


@pytest.mark.parametrize("names", [("entrance", "platform", "train"), ("Gallery", "query", "train"), ("test", "train")])
@pytest.mark.parametrize("options", [{"pattern": CAMERA_PATTERN}, {"layout": "camera"}])
def test_inspect_reads_split_names_as_cameras_with_explicit_structure(write_images, names, options):
    root = write_images(*(f"{name}/{index}.png" for name in names for index in range(8)))
    summary = pipeline.inspect(root, **options)
    assert summary["train"] == {"images": 8 * len(names), "identities": 0, "cameras": len(names)}
    assert not summary["problems"]
    assert not summary["skipped"]


def test_read_dataset_keeps_split_directories_not_captured_by_pattern(write_images):
    root = write_images(*(f"{split}/p{index}.png" for index, split in enumerate(("train", "val", "test"))))
    dataset = read_dataset(root, r"p(?P<id>\d)")
    assert get_labels(dataset, "ids", "splits") == [("0", "train"), ("2", "test")]
    assert count_skipped_images(dataset) == 1


def test_index_includes_top_level_images_beside_test_directory(model_path, write_images):
    root = write_images(*(f"crops/{index}.png" for index in range(18)), "crops/test/a.png", "crops/test/b.png")
    assert pipeline.index(model_path, root / "crops", out=root / "index")["images"] == 20


def test_describe_lists_directories_read_as_identities(write_images):
    root = write_images(*(f"{name}/{index}.png" for name in ("gate", "hall", "yard") for index in range(2)))
    assert read_dataset(root).describe() == "6 images; 3 directories read as identities: gate, hall, yard"


@pytest.mark.parametrize(
    ("template", "role", "expected_layout"),
    [
        ("room{0}/{1}.png", "target", "camera"),
        ("door/{0}/{1}.png", "target", "camera/track"),
        ("crops/video{0}/person/{1}/0.png", "labelled", "-/camera/-/track"),
        ("{2}_body_images/{1}/0.png", "labelled", "-/id"),
        ("images_{2}/1_00{1}_1_01.png", "labelled", "-"),
        ("2026-01-0{0}/{1}.png", "labelled", "-"),
        ("ann{0}/000{1}_c1_1.png", "labelled", "id"),
    ],
)
def test_read_dataset_suggests_valid_layouts_for_ambiguous_tree(write_images, template, role, expected_layout):
    names = (template.format(outer, inner, ("occluded", "whole")[outer]) for outer in (0, 1) for inner in (1, 2))
    root = write_images(*names)
    with pytest.raises(ReidError, match="several ways") as error:
        read_dataset(root, role=role)
    layouts = re.findall(r"^  --layout (\S+)", str(error.value), re.MULTILINE)
    assert expected_layout in layouts
    assert all(len(read_dataset(root, layout=text).crops) == 4 for text in layouts)


def test_read_dataset_suggests_valid_pattern_for_cuhk03(write_images):
    root = write_images(
        *(f"images_{kind}/1_00{identity}_2_06.png" for kind in ("detected", "labeled") for identity in "12")
    )
    with pytest.raises(ReidError) as error:
        read_dataset(root)
    dataset = read_dataset(root, re.search(r"--pattern '(.*)'", str(error.value))[1])
    assert get_labels(dataset) == [("1_001", "2"), ("1_002", "2")]


@pytest.mark.parametrize("prefix", ["20260102", "260102", "1767312000"])
def test_inspect_does_not_read_dates_in_file_names_as_identities(write_images, prefix):
    root = write_images(*(f"person{identity}/{prefix}_c{camera}_2.jpg" for identity in range(10) for camera in (1, 2)))
    assert pipeline.inspect(root)["train"] == {"images": 20, "identities": 10, "cameras": 2}


def test_read_dataset_infers_cameras_from_camera_directory_names(write_images):
    root = write_images(*(f"cam{camera}/a.jpg" for camera in (3, 10)))
    assert get_labels(read_dataset(root, role="target")) == [("", "cam10"), ("", "cam3")]


def test_inspect_skips_hidden_files_and_run_figures_but_not_directory_with_lock_file(write_images):
    usable_names = ["0/a.tiff", "Ann/a.JPG", "Ann/more/b.webp", "Ann/c.avif"]
    root = write_images(*usable_names, "__MACOSX/Ann/a.jpg", "Ann/._a.jpg", "run/policy.png")
    for name in ("Ann/Thumbs.db", "Ann/d.HEIC", "0/.lock"):
        (root / name).touch()
    (root / "run/config.yaml").write_text("run:\n  format: reid-run\n")
    summary = pipeline.inspect(root, decode=True)
    assert summary["train"] == {"images": 4, "identities": 2, "cameras": 0}
    assert sum(summary["skipped"].values()) == 4
    assert len(summary["problems"]) == 1
    assert "Ann/d.HEIC" in summary["problems"][0]


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
def test_read_dataset_reads_symlinked_directory_once_under_real_name(write_images):
    root = write_images("gate/a.png", "hall/a.png")
    (root / "a-link").symlink_to(root / "hall")
    (root / "gate/loop").symlink_to(root)
    dataset = read_dataset(root, layout="camera")
    assert list(dataset.crops.cameras) == ["gate", "hall"]
    assert count_skipped_images(dataset) == 1


def test_read_dataset_warns_about_files_unmatched_by_pattern(write_images):
    root = write_images("12345_c12_x.JPG", "c2_002_90.png", "person 7.webp")
    dataset = read_dataset(root, r"(?P<id>\d+)_c(?P<camera>\d+)")
    assert get_labels(dataset) == [("12345", "12")]
    assert "c2_002_90.png, person 7.webp" in dataset.warnings[0]


def test_read_dataset_combines_layout_and_pattern(write_images):
    dataset = read_dataset(write_images("gate/7/20260102_000005.png"), r"(?P<time>[\d_]+)\.png", "Camera/Track/")
    assert get_labels(dataset, "cameras", "tracks", "times") == [("gate", "7", 1767312005)]


def test_read_dataset_warns_about_track_name_repeated_within_camera(write_images):
    dataset = read_dataset(write_images("monday/gate/1/a.png", "friday/gate/1/a.png"), layout="-/camera/track")
    assert "friday/gate/1, monday/gate/1" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": r"(?P<id>\w+)/(?P<cam>\d)"}, "Name it 'camera'"),
        ({"pattern": r"(?P<id>\w+)/(?P<frame>\d)"}, "group 'frame'"),
        ({"pattern": r"\w+"}, "needs a group"),
        ({"pattern": "("}, "not a regular expression"),
        ({"layout": "cam"}, "unknown level 'cam'"),
        ({"layout": "id/id"}, "twice"),
        ({"layout": "camera/track"}, "names 2 directory levels, but the images .* have 1"),
        ({"layout": "split"}, "the split 'gate'"),
        ({"layout": "camera", "pattern": CAMERA_PATTERN}, "Both"),
    ],
)
def test_read_dataset_reports_cause_for_invalid_layout_or_pattern(write_images, options, message):
    with pytest.raises(ReidError, match=message):
        read_dataset(write_images("gate/1.png"), **options)


def test_read_dataset_resolves_name_under_data_root(write_images, monkeypatch):
    monkeypatch.setenv("REID_DATA", str(write_images("site/a.png")))
    assert len(read_dataset("site").crops) == 1
    with pytest.raises(ReidError, match="REID_DATA"):
        read_dataset("elsewhere")


def test_read_dataset_reports_file_type_for_unsupported_file(tmp_path):
    for name, member in (("crops.zip", "a.jpg"), ("list.xlsx", "xl/workbook.xml")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "x")
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0")
    for name, file_type in (("crops.zip", "a ZIP archive"), ("list.xlsx", "a spreadsheet"), ("a.heic", "a HEIC image")):
        with pytest.raises(ReidError, match=f"{name} is {file_type}"):
            read_dataset(tmp_path / name)
