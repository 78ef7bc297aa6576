"""`reid demo`."""

import shutil
from pathlib import Path

from reid.commands.run import run
from reid.config.effects import Plan, check_overrides_have_effect
from reid.config.loading import Overrides, flatten_settings, load_config
from reid.data.synthetic import SOURCE_CAMERAS, TARGET_CAMERAS, generate_domain
from reid.run.file_names import CONFIG_FILE
from reid.run.results import Results
from reid.run.settings import holds_run
from reid.utils.errors import ReidError
from reid.utils.files import StrPath, remove_empty_directories

PLAN = Plan(("search", "train", "adapt"), has_source=True, has_target=True, has_policy=True, has_test_split=True)


def demo(out: StrPath = "runs/demo", *, overrides: Overrides | None = None) -> Results:
    """Generate two synthetic camera networks in `out`/data and run every stage on them, with no download.

    >>> results = demo("runs/demo-example", overrides={"train.steps": 4, "adapt.steps": 4})
    >>> list(results)
    ['source_only', 'target_statistics', 'adapted', 'verdict']
    """
    directory = Path(out)
    recipe = directory / CONFIG_FILE if holds_run(directory, "run") else "demo"
    config = load_config(recipe, overrides)
    check_overrides_have_effect(flatten_settings(overrides or {}), config, PLAN)
    data_directory = directory / "data" / f"seed-{config.seed}"
    created_directories = [path for path in (data_directory, *data_directory.parents) if not path.exists()]
    try:
        source = generate_domain(
            data_directory / "source",
            SOURCE_CAMERAS,
            train_identity_count=100,
            test_identity_count=0,
            images_per_camera=3,
            seed=config.seed,
        )
        target = generate_domain(
            data_directory / "target",
            TARGET_CAMERAS,
            train_identity_count=80,
            test_identity_count=60,
            images_per_camera=4,
            seed=config.seed,
        )
        return run(source, target, out, config=recipe, overrides=overrides)
    except ReidError:
        if created_directories:  # the generated data is reproducible, and a refused command leaves nothing behind
            shutil.rmtree(data_directory, ignore_errors=True)
            remove_empty_directories(created_directories[1:])
        raise
