import errno
import os
import shutil
import tempfile
from html.parser import HTMLParser
from unittest.mock import Mock

import pytest

from reid import ReidError, pipeline
from reid.data.readers import read_dataset

HTML_MARKUP = "<img src=x onerror=alert(1)>"


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find_images(self, image_format):
        prefix = f"data:image/{image_format}"
        return [attributes for tag, attributes in self.tags if tag == "img" and attributes["src"].startswith(prefix)]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such file name")
def test_report_has_all_sections_escapes_labels_and_omits_images_on_request(target, tmp_path, recipe):
    crops, rows = read_dataset(target).crops, ["path,id,camera,split"]
    (tmp_path / "data").mkdir()
    for path, identity, camera, split in zip(crops.paths, crops.ids, crops.cameras, crops.splits, strict=True):
        name = f"{HTML_MARKUP}{len(rows)}.jpg"
        shutil.copy(path, tmp_path / "data" / name)
        rows.append(f"{name},=1+{identity},{HTML_MARKUP}{camera},{split}")
    (tmp_path / "data/list.csv").write_text("\n".join(rows))
    pipeline.adapt(tmp_path / "data/list.csv", tmp_path / "run", policy="colour", config=recipe)
    report_path = tmp_path / "run/report.html"
    page = ParsedPage(report_path)
    headings = [
        "Verdict",
        "images of people",
        "Scores",
        "Curves",
        "Features by camera",
        "mAP by camera",
        "Augmentation policy",
        "Worst",
        "Activation",
    ]
    assert sorted(headings, key=page.text.index) == headings and f"{HTML_MARKUP}1" in page.text
    for _, attributes in page.tags:
        assert attributes.get("src", "data:").startswith("data:") and "onerror" not in attributes
    assert len(page.find_images("jpeg")) > 100

    original_content = report_path.read_bytes()
    pipeline.report(tmp_path / "run", pictures=False)
    redacted_page = ParsedPage(report_path)
    assert not redacted_page.find_images("jpeg")
    assert len(redacted_page.find_images("png")) == len(page.find_images("png")) - 1
    assert pipeline.report(tmp_path / "run").read_bytes() == original_content
    shutil.rmtree(tmp_path / "data")
    assert "holds no images" in ParsedPage(pipeline.report(tmp_path / "run")).text


def test_report_omits_person_images_by_default_when_run_disabled_them(target, recipe, run_cli, tmp_path):
    pipeline.adapt(target, tmp_path, policy="colour", config=recipe, overrides={"report.pictures": False})
    original_content = (tmp_path / "report.html").read_bytes()
    assert run_cli("report", tmp_path)[0] == 0 and (tmp_path / "report.html").read_bytes() == original_content
    assert not ParsedPage(tmp_path / "report.html").find_images("jpeg")
    assert run_cli("report", tmp_path, "--pictures")[0] == 0 and ParsedPage(tmp_path / "report.html").find_images(
        "jpeg"
    )


def test_report_removes_person_images_and_absolute_paths_on_request(source, model_path, recipe, tmp_path):
    settings = {"model.weights": model_path, "model.bands": [0, 0, 2, 1]}
    pipeline.search(source, out=tmp_path, config=recipe, overrides=settings)
    assert (tmp_path / "policy.png").exists()
    page = pipeline.report(tmp_path, pictures=False).read_text(encoding="utf-8")
    assert [path.name for path in tmp_path.glob("*.png")] == ["effects.png"]
    assert str(tmp_path.parent) not in page and "weights: model.safetensors" in page


@pytest.mark.parametrize(("module", "name"), [(os, "fsync"), (tempfile, "TemporaryFile")])
def test_report_keeps_existing_file_on_failed_write(target, recipe, module, name, tmp_path, monkeypatch):
    pipeline.adapt(target, tmp_path, config=recipe)
    original_content = (tmp_path / "report.html").read_bytes()
    monkeypatch.setattr(module, name, Mock(side_effect=[OSError(errno.ENOSPC, "No space left"), None]))
    with pytest.raises(ReidError, match="No space left"):
        pipeline.report(tmp_path)
    assert (tmp_path / "report.html").read_bytes() == original_content
