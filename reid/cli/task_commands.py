"""The commands that need no run directory."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from reid.cli import options, printing
from reid.cli.command import DistributedCommand, StrictCommand
from reid.cli.model_options import Device, Engine, Precision, tune_process_for_model
from reid.cli.options import (
    AsJson,
    CentreCameras,
    Data,
    Features,
    Layout,
    ModelFile,
    OptionalData,
    OptionalModel,
    Pattern,
)
from reid.cli.printing import escape_value, print_output, print_result
from reid.utils.errors import ReidError

app = Typer()


@app.command(cls=StrictCommand)
def inspect(
    data: Data,
    layout: Layout = None,
    pattern: Pattern = None,
    decode: Annotated[
        bool, Option("--decode", help="Decode every image, not only those that appear incomplete.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count a data set's images, identities and cameras, and list its problems."""
    from reid.commands.inspect import inspect

    print_result(inspect(data, pattern, layout=layout, decode=decode), printing.format_inspection, as_json)


@app.command(cls=StrictCommand)
def split(
    data: Data,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The manifest to write.")],
    layout: Layout = None,
    pattern: Pattern = None,
    test_share: Annotated[float, Option(help="The fraction of the identities to test on.")] = 0.5,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write a manifest with train, query and gallery; no identity is in both train and test."""
    from reid.commands.split import split

    summary = split(data, out, pattern=pattern, layout=layout, test_share=test_share, seed=seed)
    print_output(f"{printing.format_dataset_counts(summary)}\n\nManifest: {escape_value(out)}")


@app.command(cls=DistributedCommand)
def evaluate(
    model: OptionalModel = None,
    data: OptionalData = None,
    features: Features = None,
    layout: Layout = None,
    pattern: Pattern = None,
    metric: Literal["cosine", "euclidean"] = "cosine",
    ap: Literal["standard", "trapezoid"] = "standard",
    rerank: Annotated[bool, Option("--rerank", help="Re-rank by k-reciprocal neighbours.")] = False,
    centre_cameras: CentreCameras = False,
    camera_rule: Annotated[bool, Option(help="Exclude matches from the query's camera.")] = True,
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Score a model on labelled data, or a features file: mAP, Rank-k and mINP."""
    tune_process_for_model(model)
    from reid.commands.evaluate import evaluate

    scores = evaluate(
        model,
        data,
        features=features,
        pattern=pattern,
        layout=layout,
        metric=metric,
        ap=ap,
        rerank=rerank,
        centre_cameras=centre_cameras,
        camera_rule=camera_rule,
        device=device,
    )
    row_name = "Re-ranked" if rerank else "Standard"
    print_result(scores, partial(printing.format_evaluation, row_name=row_name), as_json)


@app.command(cls=StrictCommand)
def embed(
    model: ModelFile,
    data: Annotated[str, options.DATA],
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")],
    layout: Layout = None,
    pattern: Pattern = None,
    device: Device = "auto",
    precision: Precision = "float32",
    engine: Engine = "auto",
) -> None:
    """Write the features of all images, with their paths."""
    tune_process_for_model(model)
    from reid.commands.embed import embed

    embeddings = embed(
        model, data, out, pattern=pattern, layout=layout, device=device, precision=precision, engine=engine
    )
    image_count, feature_dim = embeddings.features.shape
    print_output(f"{image_count} images x {feature_dim} dimensions: {escape_value(out)}")


@app.command(cls=StrictCommand)
def index(
    out: Annotated[Path, Option(metavar="INDEX", help="The index directory. Give it again to update it.")],
    model: OptionalModel = None,
    data: OptionalData = None,
    features: Features = None,
    layout: Layout = None,
    pattern: Pattern = None,
    device: Device = "auto",
    precision: Precision = "float32",
    engine: Engine = "auto",
) -> None:
    """Create a searchable index, or update one to the current state of its data."""
    tune_process_for_model(model)
    from reid.commands.index import index

    result = index(
        model,
        data,
        out=out,
        features=features,
        pattern=pattern,
        layout=layout,
        device=device,
        precision=precision,
        engine=engine,
    )
    index_type = "exact" if result["exact"] else "approximate"
    print_output(f"Added {result['added']} images, updated {result['updated']} and removed {result['removed']}.")
    print_output(f"The index {escape_value(out)} is {index_type} and holds {result['images']}.")


@app.command(cls=StrictCommand)
def remove(
    index: Annotated[Path, Option("--index", metavar="INDEX", help="The index directory.")],
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Image files or directories.")] = None,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="An identity. Repeat it for several.")] = None,
    tracks: Annotated[
        list[str] | None, Option("--track", metavar="CAMERA/TRACK", help="A track. Repeat it for several.")
    ] = None,
) -> None:
    """Erase files, identities or tracks from an index, features included."""
    from reid.commands.remove import remove

    result = remove(index, paths or [], id=ids or [], track=tracks or [])
    print_output(f"Removed {result['removed']} images. The index {escape_value(index)} holds {result['images']}.")


@app.command(cls=StrictCommand)
def match(
    query: Annotated[list[str], Argument(metavar="QUERY...", help="Images, directories or manifests.")],
    model: ModelFile,
    gallery: Annotated[
        str, Option("--gallery", "--index", metavar="INDEX_OR_DATA", help="The index or data to search.")
    ],
    layout: Annotated[str | None, Option(metavar="LEVELS", help=options.LAYOUT_HELP.format("the gallery's"))] = None,
    pattern: Annotated[str | None, Option(metavar="REGEX", help=options.PATTERN_HELP.format("the gallery's"))] = None,
    query_layout: Annotated[
        str | None, Option(metavar="LEVELS", help=options.LAYOUT_HELP.format("the queries'"))
    ] = None,
    query_pattern: Annotated[
        str | None, Option(metavar="REGEX", help=options.PATTERN_HELP.format("the queries'"))
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Matches per query.")] = 5,
    threshold: Annotated[float | None, Option(help="The minimum similarity of a match.")] = None,
    centre_cameras: CentreCameras = False,
    picture: Annotated[Path | None, Option(metavar="FILE.png", help="Also draw the matches.")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
    device: Device = "auto",
    precision: Precision = "float32",
    engine: Engine = "auto",
) -> None:
    """Find the gallery images most similar to each query."""
    if as_csv and as_json:
        raise ReidError("Give either --csv or --json, not both.")
    tune_process_for_model(model)
    from reid.commands.match import match

    results = match(
        model,
        query,
        gallery,
        pattern=pattern,
        layout=layout,
        query_pattern=query_pattern,
        query_layout=query_layout,
        top=top,
        threshold=threshold,
        centre_cameras=centre_cameras,
        picture=picture,
        device=device,
        precision=precision,
        engine=engine,
    )
    print_result(results, printing.format_matches_as_csv if as_csv else printing.format_matches, as_json)


@app.command(cls=StrictCommand)
def threshold(
    model: OptionalModel = None,
    data: OptionalData = None,
    features: Features = None,
    layout: Layout = None,
    pattern: Pattern = None,
    rate: Annotated[float, Option(help="The false-match rate, as a fraction of the negative pairs.")] = 0.01,
    as_json: AsJson = False,
    device: Device = "auto",
    precision: Precision = "float32",
    engine: Engine = "auto",
) -> None:
    """Find the similarity that gives a false-match rate, from labelled data."""
    tune_process_for_model(model)
    from reid.commands.threshold import threshold

    result = threshold(
        model,
        data,
        rate=rate,
        features=features,
        pattern=pattern,
        layout=layout,
        device=device,
        precision=precision,
        engine=engine,
    )
    print_result(result, printing.format_threshold, as_json)


@app.command(cls=StrictCommand)
def export(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    consumer: Annotated[
        Literal["boxmot", "ultralytics", "deepstream", "opencv"] | None, Option(help="The tool that will run the file.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise to 8 bits, calibrated on --data.")] = False,
    dimensions: Annotated[int | None, Option(metavar="D", help="Shorten the features, fitted on --data.")] = None,
    data: OptionalData = None,
    layout: Layout = None,
    pattern: Pattern = None,
) -> None:
    """Write a model as ONNX, and check it against PyTorch."""
    tune_process_for_model(model)
    from reid.commands.export import export

    result = export(
        model, out, consumer=consumer, int8=int8, dimensions=dimensions, data=data, pattern=pattern, layout=layout
    )
    cosines = ", ".join(f"{cosine:.6f} at batch {batch_size}" for batch_size, cosine in result.items())
    print_output(f"Lowest cosine to PyTorch{', before quantisation' if int8 else ''}: {cosines}.")
    for option, fraction in result.neighbour_changes.items():
        print_output(f"--{option} changed {fraction:.1%} of the crops' nearest neighbours.")
    print_output(f"Model: {escape_value(out)}")
    if result.settings:
        print_output("\n".join(["", *map(escape_value, result.settings.split("\n"))]))
