import csv
import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from reid import Model, ReidError, pipeline
from reid.retrieval import vectors
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.matching import match_queries


def test_match_returns_top_k_or_no_match_for_unlabelled_queries(model_path, target, run_cli, tmp_path):
    gallery = sorted((target / "bounding_box_test").iterdir())
    (tmp_path / "queries").mkdir()
    for number, path in enumerate([*gallery[:4], min((target / "bounding_box_train").iterdir())]):
        shutil.copy(path, tmp_path / f"queries/{number}.jpg")
    similarities = (
        Model(model_path).embed(sorted((tmp_path / "queries").iterdir())) @ Model(model_path).embed(gallery).T
    )
    for result, row in zip(pipeline.match(model_path, tmp_path / "queries", target, top=3), similarities, strict=True):
        assert [match["path"] for match in result["matches"]] == [str(gallery[i]) for i in np.argsort(-row)[:3]]
        assert [match["similarity"] for match in result["matches"]] == pytest.approx(np.sort(row)[:-4:-1], abs=1e-5)
    command = "match", tmp_path / "queries", "--model", model_path, "--gallery", target, "--threshold", 0.9999
    assert [len(result["matches"]) for result in json.loads(run_cli(*command, "--json")[1])] == [1, 1, 1, 1, 0]
    assert run_cli(*command, "--picture", tmp_path / "matches.png")[1].endswith("4.jpg\n   no match\n")
    assert Image.open(tmp_path / "matches.png").height == 5 * 150


def test_match_excludes_query_file_and_escapes_csv_formulas(model_path, run_cli, write_images):
    directory = write_images("people/=1+1/a.png", "people/=1+1/b.png", "people/bo/c.png") / "people"
    rows = list(
        csv.DictReader(
            run_cli("match", directory, "--model", model_path, "--gallery", directory, "--csv")[1].splitlines()
        )
    )
    assert len(rows) == 6 and all(row["query"] != row["path"] for row in rows)
    assert {row["id"] for row in rows} == {"'=1+1", "bo"}


def test_match_queries_with_centring_matches_reference(make_embeddings, rng):
    cameras = np.arange(30) % 3
    entries, queries = (
        make_embeddings(rng.normal(size=(30, 8)), cameras=cameras),
        make_embeddings(rng.normal(size=(3, 8)), 50, cameras[:3]),
    )
    gallery_index = GalleryIndex.from_embeddings(entries)
    camera_means = np.stack([entries.features[cameras == camera].mean(0) for camera in range(3)])
    expected = (
        make_embeddings(queries.features - camera_means).features
        @ make_embeddings(entries.features - camera_means[cameras]).features.T
    )
    for result, row in zip(match_queries(gallery_index, queries, 4, None, True), expected, strict=True):
        assert [match["centred_similarity"] for match in result["matches"]] == pytest.approx(np.sort(row)[:-5:-1], 1e-4)
    with pytest.raises(ReidError, match="none of: 7"):
        match_queries(gallery_index, replace(queries, crops=queries.crops.with_columns(cameras="7")), 4, None, True)


def test_centring_in_approximate_index_matches_exact_without_scanning(make_embeddings, rng, monkeypatch):
    cameras = np.arange(420) % 3
    features = rng.normal(size=(70, 32)).repeat(6, 0) + 0.4 * rng.normal(size=(420, 32)) + np.eye(32)[cameras] * 4
    embeddings = make_embeddings(features, cameras=cameras)
    entries, queries = embeddings[np.arange(420) % 6 > 0], embeddings[::6]
    expected_results = match_queries(GalleryIndex.from_embeddings(entries), queries, 3, 0.7, True)
    monkeypatch.setattr(vectors, "MAX_EXACT_COUNT", 100)
    gallery_index = GalleryIndex.from_embeddings(entries)
    monkeypatch.setattr(gallery_index.vectors, "iter_blocks", Mock(side_effect=AssertionError))
    for result, expected in zip(match_queries(gallery_index, queries, 3, 0.7, True), expected_results, strict=True):
        for key in ("similarity", "centred_similarity"):
            values, expected_values = ([match[key] for match in item["matches"]] for item in (result, expected))
            assert values == pytest.approx(expected_values, abs=1e-3)
    assert sum(len(result["matches"]) for result in expected_results) > len(expected_results)
