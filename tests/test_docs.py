"""The examples in the manual and in docstrings, run as written on generated images with a tiny network."""

import doctest
import inspect
import re
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints
from unittest.mock import patch

import pytest
import torch
import yaml
from foreign_checkpoints import make_osnet_state

from reid import Gallery, Model, Policy, PolicyTransform, load_network, pipeline
from reid.ablation import ablate, sweep
from reid.cli.main import main
from reid.config import loading
from reid.data.readers import read_dataset
from reid.data.synthetic import TARGET_CAMERAS, generate_domain

ROOT = Path(__file__).parent.parent
MANUAL_PAGES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "datasets/README.md", *MANUAL_PAGES]
CAMERA_NAMES = {"1": "gate", "2": "hall", "3": "yard", "4": "lift"}
HAS_ONNXRUNTIME = find_spec("onnxruntime") is not None
ONNXRUNTIME_SKIP_REASON = "onnxruntime has no build for Python 3.15"

DOCTEST_MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "reid").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
SLOW_DOCTEST_MODULE_NAMES = {f"reid.commands.{name}" for name in ("ablate", "demo", "export", "run", "sweep")}

DOCUMENTED_CLASSES = [Model, Gallery, Policy, PolicyTransform]
# Other modules of the package call these methods, and the manual does not show them.
INTERNAL_METHODS = [Model.embed_crops, Policy.to_json]
DOCUMENTED_FUNCTIONS = [
    *(value for value in (getattr(pipeline, name) for name in pipeline.__all__) if inspect.isfunction(value)),
    ablate,
    sweep,
    load_network,
    *(
        getattr(cls, name)
        for cls in DOCUMENTED_CLASSES
        for name in vars(cls)
        if not name.startswith("_")
        and (inspect.isfunction(getattr(cls, name)) or inspect.ismethod(getattr(cls, name)))
        and getattr(cls, name) not in INTERNAL_METHODS
    ),
]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def read_code_blocks(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    return blocks


def copy_crops(crops, get_path):
    for index, (path, identity, camera) in enumerate(zip(crops.paths, crops.ids, crops.cameras, strict=True)):
        destination = Path(get_path(identity, camera, index))
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, destination)


def write_tiny_recipes(directory, tiny_overrides):
    """Write each shipped recipe to `directory`, with the settings `tiny` in place of its own."""
    for path in loading.RECIPE_DIRECTORY.glob("*.yaml"):
        settings = yaml.safe_load(path.read_text(encoding="utf-8"))
        for key, value in tiny_overrides.items():
            section_name, _, name = key.rpartition(".")
            (settings.setdefault(section_name, {}) if section_name else settings)[name] = value
        (directory / path.name).write_text(yaml.safe_dump(settings))
    (directory / "families").mkdir()
    for path in loading.RECIPE_DIRECTORY.glob("families/*.yaml"):
        settings = yaml.safe_load(path.read_text(encoding="utf-8")) | {"recipes": {}}
        (directory / "families" / path.name).write_text(yaml.safe_dump(settings))


def write_example_data(source, target):
    """Write the data sets that the examples name into the working directory."""
    source_crops, target_crops = (read_dataset(data).crops.select_splits("train") for data in (source, target))
    copy_crops(source_crops, lambda identity, _, index: f"old-site/{identity}/{index}.jpg")
    target_crops = target_crops[target_crops.cameras.argsort(kind="stable")]
    copy_crops(target_crops, lambda _, camera, index: f"new-site/{CAMERA_NAMES[camera]}/{index % 12:04d}.jpg")
    test_crops = read_dataset(generate_domain(Path("others"), TARGET_CAMERAS, 15, 0, images_per_camera=2, seed=0)).crops
    copy_crops(test_crops, lambda identity, camera, index: f"labelled/{identity}/{CAMERA_NAMES[camera]}/{index}.jpg")
    copy_crops(test_crops, lambda identity, camera, index: f"tracked/{CAMERA_NAMES[camera]}/{identity}/{index}.jpg")
    pipeline.draw_videos("videos", people=2)
    generate_domain(Path("benchmark"), TARGET_CAMERAS, 6, 4, images_per_camera=2, seed=0)


def run_command_line(line):
    """Run the `reid` command `line` in this process, and return its exit status and standard output."""
    with (
        patch.object(sys, "argv", shlex.split(line)),
        redirect_stdout(StringIO()) as output,
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    return exit_info.value.code, output.getvalue()


def list_guide_commands():
    return "".join(read_code_blocks("docs/own-data.md", "sh")).splitlines()


def is_untyped(annotation):
    """Return whether `annotation` is or contains `Any`, or a container without type arguments."""
    if annotation in (Any, object, dict, list, tuple):
        return True
    return get_origin(annotation) is not None and any(map(is_untyped, get_args(annotation)))


@pytest.fixture(scope="module")
def guide_results(source, target, tiny_overrides, tmp_path_factory):
    """The exit status and output of each command in docs/own-data.md but `export`, which is slow.

    For the rest of this module, the recipes are tiny and the working directory is the one that the commands ran in.
    """
    recipe_directory = tmp_path_factory.mktemp("recipes")
    write_tiny_recipes(recipe_directory, tiny_overrides)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(loading, "RECIPE_DIRECTORY", recipe_directory)
        monkeypatch.chdir(tmp_path_factory.mktemp("examples"))
        write_example_data(source, target)
        yield {line: run_command_line(line) for line in list_guide_commands() if not line.startswith("reid export")}


def test_guide_commands_succeed(guide_results):
    for line, (status, output) in guide_results.items():
        assert status == 0 and output and "Problem" not in output, (line, output)


@pytest.mark.slow
@pytest.mark.usefixtures("guide_results")
def test_first_readme_example_on_own_data_adapts_osnet():
    line = next(line for line in "".join(read_code_blocks("README.md", "sh")).splitlines() if line.startswith("reid "))
    torch.save(make_osnet_state(), "osnet_x0_25_msmt17.pth")
    copy_crops(read_dataset("benchmark").crops.select_splits("train"), lambda _, __, index: f"crops/{index}.jpg")
    status, output = run_command_line(line)
    assert status == 0 and "Verdict" in output
    assert Model("run/model.safetensors").network.architecture.backbone == "osnet_x0_25"


@pytest.mark.usefixtures("guide_results")
def test_compare_example_ranks_both_models():
    (line,) = (block for block in read_code_blocks("docs/commands.md", "sh") if block.startswith("reid compare"))
    status, output = run_command_line(line)
    assert status == 0 and output.count(".safetensors") == 2


@pytest.mark.usefixtures("guide_results")
def test_python_page_examples_run():
    for code in read_code_blocks("docs/python.md", "python"):
        if "import onnxruntime" not in code:
            with patch("logging.basicConfig"):  # it would configure the logging of every later test
                exec(code, {})


@pytest.mark.slow
@pytest.mark.skipif(not HAS_ONNXRUNTIME, reason=ONNXRUNTIME_SKIP_REASON)
@pytest.mark.usefixtures("guide_results")
def test_onnx_example_gives_features_of_model():
    (line,) = (line for line in list_guide_commands() if line.startswith("reid export"))
    assert run_command_line(line)[0] == 0
    (code,) = (code for code in read_code_blocks("docs/python.md", "python") if "import onnxruntime" in code)
    exec(code, namespace := {})
    expected_features = Model("runs/new-site/model.safetensors").embed("new-site/gate/0001.jpg")
    assert namespace["features"][0] @ expected_features > 0.9999


@pytest.mark.usefixtures("guide_results")
@pytest.mark.parametrize(
    "module_name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in SLOW_DOCTEST_MODULE_NAMES else [])
        for name in DOCTEST_MODULE_NAMES
    ],
)
def test_doctests_pass(module_name):
    if module_name.endswith(".export") and not HAS_ONNXRUNTIME:
        pytest.skip(ONNXRUNTIME_SKIP_REASON)
    results = doctest.testmod(import_module(module_name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("value", DOCUMENTED_FUNCTIONS + DOCUMENTED_CLASSES, ids=lambda value: value.__qualname__)
def test_documented_name_has_example(value):
    # Callers use `forward` by calling the module, which the class's example shows.
    docstring = PolicyTransform.__doc__ if value is PolicyTransform.forward else value.__doc__
    assert doctest.DocTestParser().get_examples(docstring or "")


@pytest.mark.parametrize("function", DOCUMENTED_FUNCTIONS, ids=lambda function: function.__qualname__)
def test_documented_function_has_typed_result(function):
    assert not is_untyped(get_type_hints(function).get("return", Any))


def test_file_examples_load(tmp_path):
    for page, language in (("policies", "json"), ("configuration", "yaml"), ("data", "csv")):
        (tmp_path / language).write_text(read_code_blocks(f"docs/{page}.md", language)[0])
    assert Policy.load(tmp_path / "json").sub_policies[0].operations[1].varies
    assert loading.load_config(tmp_path / "yaml").adapt.steps == 3000
    assert len(read_dataset(tmp_path / "csv").crops) == 3


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=get_page_id)
def test_manual_page_begins_with_command_and_output(page):
    introduction = page.read_text(encoding="utf-8").split("\n## ")[0]
    assert re.search(r"```console\n\$ .*\n[^`]", introduction)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_page_names_no_past_version(page):
    assert not re.search(r"(?<![\d.])0\.[12]\.\d", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=get_page_id)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked_path = page.parent / name if name else page
        assert linked_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked_path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
