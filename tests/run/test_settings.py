"""Resuming a run from its stored config.yaml after the shipped recipes have changed."""

import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pytest
import yaml
from run_helpers import get_modification_times

from reid import pipeline
from reid.config import loading
from reid.config.loading import flatten_settings, load_config
from reid.data.synthetic import generate_domain
from reid.training import loop
from reid.training.checkpoint import save_checkpoint

OVERRIDES = {"device": "cpu", "adapt.steps": 6, "checkpoint_seconds": 0, "report.pictures": False}
RECIPE_CHANGES = {"seed": 1, "adapt.steps": 8, "adapt.rate": 0.01, "adapt.erasing": 0.1, "model.channels": 6}


@dataclass(frozen=True)
class InterruptedRun:
    arguments: list[object]  # the command and its data options
    directory: Path
    expected_directory: Path  # of the same run without an interruption


def update_recipes(directory, settings):
    for path in directory.glob("*.yaml"):
        content = flatten_settings(yaml.safe_load(path.read_text(encoding="utf-8"))) | settings
        if path.stem == "default":
            content = unflatten_settings(content)
        path.write_text(yaml.safe_dump(content))


def unflatten_settings(settings):
    nested_settings = {"model": {"options": {}}, "loss": {"options": {}}, "adapt": {"options": {}}}
    for key, value in settings.items():
        *section_names, name = key.split(".")
        section = nested_settings
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        section[name] = value
    return nested_settings


def generate_small_domain(directory, cameras, *, seed, **counts):
    return generate_domain(directory, cameras, 6, 2, images_per_camera=2, seed=seed)


def save_and_interrupt_adaptation(path, *arguments):
    save_checkpoint(path, *arguments)
    if path.name == "checkpoint-adapt.pt":
        raise KeyboardInterrupt


@pytest.fixture(scope="module", params=["run", "adapt", "demo"])
def interrupted_run(request, source, target, finished_run, tiny_overrides, tmp_path_factory):
    """Start a run without `config`, interrupt its adaptation, and then change every recipe."""
    command, root = request.param, tmp_path_factory.mktemp("resume")
    data_options = {
        "run": {"source": source, "target": target},
        "adapt": {"target": target, "model": finished_run.directory / "source.safetensors"},
        "demo": {},
    }[command]
    run_command = getattr(pipeline, command)
    recipe_directory = shutil.copytree(loading.RECIPE_DIRECTORY, root / "recipes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "RECIPE_DIRECTORY", recipe_directory)
        patch.setattr("reid.commands.demo.generate_domain", generate_small_domain)
        update_recipes(recipe_directory, tiny_overrides)
        run_command(**data_options, out=root / "uninterrupted", overrides=OVERRIDES)
        with pytest.MonkeyPatch.context() as loop_patch, pytest.raises(KeyboardInterrupt):
            loop_patch.setattr(loop, "save_checkpoint", save_and_interrupt_adaptation)
            run_command(**data_options, out=root / "interrupted", overrides=OVERRIDES)
        update_recipes(recipe_directory, RECIPE_CHANGES)
        assert all(load_config(name).adapt.rate == 0.01 for name in ("default", "cpu", "demo"))
        options = chain.from_iterable((f"--{name}", value) for name, value in data_options.items())
        yield InterruptedRun([command, *options], root / "interrupted", root / "uninterrupted")


@pytest.mark.parametrize("overrides", [{}, OVERRIDES], ids=["no overrides", "repeated overrides"])
def test_command_resumes_from_stored_config_after_recipes_change(interrupted_run, overrides, run_cli, tmp_path):
    directory = shutil.copytree(interrupted_run.directory, tmp_path / "run")
    exit_code, _, stderr = run_cli(*interrupted_run.arguments, "--out", directory, *chain(*overrides.items()))
    assert exit_code == 0 and "adapt: resuming at step 3 of 6" in stderr
    expected_directory = interrupted_run.expected_directory
    assert load_config(directory / "config.yaml") == load_config(expected_directory / "config.yaml")
    for name in ("model.safetensors", "metrics.jsonl", "results.json"):
        assert (directory / name).read_bytes() == (expected_directory / name).read_bytes()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("adapt.steps", 8, "adapt.steps was 6 and is now 8"), ("seed", 1, "holds another run")],
)
def test_command_rejects_override_that_conflicts_with_stored_config(interrupted_run, key, value, message, run_cli):
    directory = interrupted_run.directory
    modification_times, paths = get_modification_times(directory), set(directory.rglob("*"))
    exit_code, _, stderr = run_cli(*interrupted_run.arguments, "--out", directory, key, value)
    assert exit_code == 2 and message in stderr and set(directory.rglob("*")) == paths
    assert all(path.stat().st_mtime_ns == mtime for path, mtime in modification_times.items() if path.is_file())
