"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DATA_HELP = "a directory, a CSV manifest, or a name under the data root"
PATTERN_HELP = "A regular expression whose groups id, camera, track, time and split read {} paths."
LAYOUT_HELP = "The names of {} directory levels, such as camera/track: id, camera, track, time, split or - (ignored)."
DATA = Option("--data", metavar="DATA", help=f"The crops: {DATA_HELP}.")
SOURCE = Option("--source", metavar="DATA", help=f"Labelled crops: {DATA_HELP}. Repeat it for several.")
TARGET = Option("--target", metavar="DATA", help=f"Crops from the new cameras: {DATA_HELP}.")
MODEL = Option(
    "--model",
    metavar="NAME_OR_FILE",
    help="A run's model or checkpoint, another tool's checkpoint, a pretrained model, or OWNER/NAME on the hub.",
)

Data = Annotated[str, Argument(metavar="DATA", help=f"The crops: {DATA_HELP}.")]
OptionalData = Annotated[str | None, DATA]
Sources = Annotated[list[str], SOURCE]
Target = Annotated[str, TARGET]
ModelFile = Annotated[Path, MODEL]
OptionalModel = Annotated[Path | None, MODEL]
Pattern = Annotated[str | None, Option(metavar="REGEX", help=PATTERN_HELP.format("a directory's"))]
SourcePattern = Annotated[str | None, Option(metavar="REGEX", help=PATTERN_HELP.format("the source's"))]
TargetPattern = Annotated[str | None, Option(metavar="REGEX", help=PATTERN_HELP.format("the target's"))]
Layout = Annotated[str | None, Option(metavar="LEVELS", help=LAYOUT_HELP.format("the data's"))]
SourceLayout = Annotated[str | None, Option(metavar="LEVELS", help=LAYOUT_HELP.format("the source's"))]
TargetLayout = Annotated[str | None, Option(metavar="LEVELS", help=LAYOUT_HELP.format("the target's"))]
OutputDirectory = Annotated[
    Path, Option(metavar="RUN", help="The run directory. Give it again to resume with its stored settings.")
]
Recipe = Annotated[
    str | None, Option(metavar="NAME_OR_FILE", help="default, cpu, vit, paper, paper-cpu or a YAML file.")
]
Minutes = Annotated[float | None, Option(metavar="M", help="A time budget: the best model within M minutes.")]
SeedCount = Annotated[int, Option(metavar="N", help="How many seeds to average, counting from the setting seed.")]
Settings = Annotated[list[str] | None, Argument(metavar="[KEY VALUE]...", help="As in: train.steps 500")]
PolicyFile = Annotated[Path | None, Option(metavar="FILE", help="A policy.json, or a ready policy's name.")]
Features = Annotated[Path | None, Option(metavar="FILE", help="Features (.npz or .mat), instead of a model and data.")]
CentreCameras = Annotated[bool, Option("--centre-cameras", help="Also score with each camera's mean feature removed.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
