"""The commands that work in a run directory."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from reid.cli import options, printing
from reid.cli.command import DistributedCommand, StrictCommand
from reid.cli.options import (
    OutputDirectory,
    PolicyFile,
    Recipe,
    Settings,
    SourceLayout,
    SourcePattern,
    Sources,
    Target,
    TargetLayout,
    TargetPattern,
)
from reid.cli.printing import print_output
from reid.cli.process import tune_process
from reid.utils.errors import ReidError

app = Typer()


def _parse_settings(arguments: list[str] | None, recipe: str | None, **data_options: str | None) -> dict[str, str]:
    """Return the trailing settings, and those of the section `data` that the layout and pattern options stand for.

    They are validated here, so that a mistake is refused before the seconds that importing torch takes.
    """
    from reid.config.loading import check_individual_settings

    arguments = arguments or []
    if len(arguments) % 2:
        raise ReidError(f"Settings come in pairs, as in `train.steps 500`, and these do not: {' '.join(arguments)}")
    overrides: dict[str, str] = {}
    options_as_settings = [(f"data.{name}", value) for name, value in data_options.items() if value]
    for key, value in [*zip(arguments[::2], arguments[1::2], strict=True), *options_as_settings]:
        if overrides.setdefault(key, value) != value:
            raise ReidError(f"The setting {key} is given twice, as '{overrides[key]}' and '{value}'. Keep one.")
    check_individual_settings(recipe or "default", overrides)
    return overrides


@app.command(cls=DistributedCommand)
def demo(out: OutputDirectory = Path("runs/demo"), settings: Settings = None) -> None:
    """Run every stage on drawn pedestrians, with no download."""
    overrides = _parse_settings(settings, "demo")
    tune_process()
    from reid import pipeline

    print_output(printing.format_run_results(pipeline.demo(out, overrides=overrides), out))


@app.command(cls=DistributedCommand)
def run(
    source: Sources,
    target: Target,
    out: OutputDirectory,
    minutes: options.Minutes = None,
    layout: TargetLayout = None,
    pattern: TargetPattern = None,
    source_layout: SourceLayout = None,
    source_pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Search a policy, train on the source, adapt to the target, evaluate and report."""
    overrides = _parse_settings(
        settings,
        config,
        source_layout=source_layout,
        source_pattern=source_pattern,
        target_layout=layout,
        target_pattern=pattern,
    )
    tune_process()
    from reid import pipeline

    results = pipeline.run(source, target, out, minutes=minutes, config=config, overrides=overrides)
    print_output(printing.format_run_results(results, out))


@app.command(cls=DistributedCommand)
def search(
    out: OutputDirectory,
    source: Annotated[list[str] | None, options.SOURCE] = None,
    model: options.OptionalModel = None,
    target: Annotated[str | None, options.TARGET] = None,
    layout: TargetLayout = None,
    pattern: TargetPattern = None,
    source_layout: SourceLayout = None,
    source_pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Search an augmentation policy, on a source or with a model on the target."""
    if not target:
        if (layout and source_layout) or (pattern and source_pattern):
            raise ReidError("Without --target, --layout and --pattern read the source. Drop their --source- forms.")
        source_layout, source_pattern, layout, pattern = source_layout or layout, source_pattern or pattern, None, None
    overrides = _parse_settings(
        settings,
        config,
        source_layout=source_layout,
        source_pattern=source_pattern,
        target_layout=layout,
        target_pattern=pattern,
    )
    tune_process()
    from reid import pipeline

    policy = pipeline.search(source, target, out=out, model=model, config=config, overrides=overrides)
    print_output(printing.format_policy(policy, out))


@app.command(cls=DistributedCommand)
def train(
    source: Sources,
    out: OutputDirectory,
    model: options.OptionalModel = None,
    tests: Annotated[
        list[str] | None, Option("--test", metavar="DATA", help="A further query and gallery to score; repeat it.")
    ] = None,
    policy: PolicyFile = None,
    minutes: options.Minutes = None,
    layout: SourceLayout = None,
    pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Train on the source, from --model if given, with no policy unless one is given."""
    overrides = _parse_settings(settings, config, source_layout=layout, source_pattern=pattern)
    tune_process()
    from reid import pipeline

    results = pipeline.train(
        source, out, model=model, tests=tests or (), policy=policy, minutes=minutes, config=config, overrides=overrides
    )
    print_output(printing.format_run_results(results, out))


@app.command(cls=DistributedCommand)
def adapt(
    target: Target,
    out: OutputDirectory,
    source: Annotated[list[str] | None, options.SOURCE] = None,
    model: options.OptionalModel = None,
    policy: PolicyFile = None,
    minutes: options.Minutes = None,
    layout: TargetLayout = None,
    pattern: TargetPattern = None,
    source_layout: SourceLayout = None,
    source_pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Adapt to the target, from a model, from the source, or from neither."""
    overrides = _parse_settings(
        settings,
        config,
        source_layout=source_layout,
        source_pattern=source_pattern,
        target_layout=layout,
        target_pattern=pattern,
    )
    tune_process()
    from reid import pipeline

    results = pipeline.adapt(
        target, out, source=source, model=model, policy=policy, minutes=minutes, config=config, overrides=overrides
    )
    print_output(printing.format_run_results(results, out))


@app.command(cls=DistributedCommand)
def ablate(
    source: Sources,
    target: Target,
    out: OutputDirectory,
    seeds: options.SeedCount = 1,
    policies: Annotated[
        list[str] | None, Option("--policy", metavar="NAME_OR_FILE", help="Compare policies instead; repeat it.")
    ] = None,
    layout: TargetLayout = None,
    pattern: TargetPattern = None,
    source_layout: SourceLayout = None,
    source_pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Measure what each part of a recipe adds, or compare policies."""
    overrides = _parse_settings(
        settings,
        config,
        source_layout=source_layout,
        source_pattern=source_pattern,
        target_layout=layout,
        target_pattern=pattern,
    )
    tune_process()
    from reid import ablation
    from reid.report.ablation_table import format_markdown

    rows = ablation.ablate(
        source, target, out, seeds=seeds, policies=policies or (), config=config, overrides=overrides
    )
    print_output(format_markdown(rows).rstrip())


def _parse_grid(arguments: list[str]) -> dict[str, list[Any]]:
    """Return the values of each KEY=V1,V2 in `arguments`. They are read as a YAML list, so a value may be a list."""
    from reid.config.yaml_loader import parse_yaml

    grid = {}
    for argument in arguments:
        key, _, text = argument.partition("=")
        if key in grid:
            raise ReidError(f"--vary gives {key} twice. List all its values once, as in {key}=V1,V2.")
        grid[key] = parse_yaml(f"[{text}]", f"--vary {argument}")
    return grid


@app.command(cls=DistributedCommand)
def sweep(
    source: Sources,
    target: Target,
    out: OutputDirectory,
    vary: Annotated[list[str], Option(metavar="KEY=V1,V2...", help="A setting and its values; repeat it for a grid.")],
    seeds: options.SeedCount = 1,
    policy: PolicyFile = None,
    layout: TargetLayout = None,
    pattern: TargetPattern = None,
    source_layout: SourceLayout = None,
    source_pattern: SourcePattern = None,
    config: Recipe = None,
    settings: Settings = None,
) -> None:
    """Score a run for each value of some settings, sharing the stages that they do not affect."""
    overrides = _parse_settings(
        settings,
        config,
        source_layout=source_layout,
        source_pattern=source_pattern,
        target_layout=layout,
        target_pattern=pattern,
    )
    grid = _parse_grid(vary)
    tune_process()
    from reid import ablation
    from reid.report.ablation_table import format_markdown

    rows = ablation.sweep(
        source, target, out, vary=grid, seeds=seeds, policy=policy, config=config, overrides=overrides
    )
    print_output(format_markdown(rows).rstrip())


@app.command(cls=StrictCommand)
def report(
    out: Annotated[Path, Argument(metavar="RUN", help="The directory of a finished run.")],
    pictures: Annotated[
        bool | None, Option(help="Show images of people; by default, as the run's report.pictures says.")
    ] = None,
) -> None:
    """Write a run's report.html again, and the tables and plots of an ablation or a sweep."""
    tune_process()
    from reid import pipeline

    print_output(f"Report: {printing.escape_value(pipeline.report(out, pictures=pictures))}")
