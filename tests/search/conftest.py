import pytest

from reid.data.synthetic import SOURCE_CAMERAS, generate_domain


@pytest.fixture(scope="session")
def search_overrides():
    """Overrides of the recipe `demo` that give a small search whose child model still learns the identities."""
    return {
        "precision": "float32",
        "model.channels": 8,
        "train.batch": 32,
        "search.steps": 40,
        "search.images": 64,
        "search.keep": 3,
        "search.trials": 100,
        "search.operations": 2,
        "search.spatial": 0,
    }


@pytest.fixture(scope="session")
def search_source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("search") / "source"
    return generate_domain(directory, SOURCE_CAMERAS, 16, 0, images_per_camera=4, seed=0)
