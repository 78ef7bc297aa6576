"""The commands that lead from videos to linked identities."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from reid.cli.command import StrictCommand
from reid.cli.model_options import Device, Engine, Precision, tune_process_for_model
from reid.cli.options import AsJson, Features, Layout, OptionalData, OptionalModel, Pattern
from reid.cli.printing import JsonObject, escape_value, format_table, print_output, print_result
from reid.utils.text import format_count, format_counts

app = Typer()


@app.command(cls=StrictCommand)
def draw_videos(
    out: Annotated[Path, Option(metavar="DIRECTORY", help="A new or empty directory.")],
    people: Annotated[int, Option(metavar="N", help="The number of people.")] = 60,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Draw videos of three cameras with their tracks, to try extract-crops and link on."""
    from reid.commands.draw_videos import draw_videos

    for path in draw_videos(out, people=people, seed=seed):
        print_output(f"Video: {escape_value(path)}, with tracks in {escape_value(path.with_suffix('.txt'))}")


@app.command(cls=StrictCommand)
def extract_crops(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video file.")],
    tracks: Annotated[Path, Argument(metavar="TRACKS", help="A MOT text file, or Ultralytics' label directory.")],
    camera: Annotated[str, Option(metavar="NAME", help="The camera that recorded the video.")],
    out: Annotated[Path, Option(metavar="DIRECTORY", help="The crop directory. Give it again to add a video.")],
    start: Annotated[str | None, Option(metavar="TIME", help="The first frame's time: seconds or ISO 8601.")] = None,
    max_per_track: Annotated[int, Option(metavar="N", help="The maximum number of crops of a track.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Cut a tracker's boxes from a video, and list them in a manifest with camera, track and time."""
    from reid.commands.extract_crops import extract_crops

    result = extract_crops(video, tracks, out, camera=camera, start=start, max_per_track=max_per_track)
    print_result(result, _format_extraction, as_json)


@app.command(cls=StrictCommand)
def link(
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write. The report is FILE.html.")],
    model: OptionalModel = None,
    data: OptionalData = None,
    features: Features = None,
    layout: Layout = None,
    pattern: Pattern = None,
    pictures: Annotated[bool, Option(help="Show the least certain links as images in the report.")] = True,
    as_json: AsJson = False,
    device: Device = "auto",
    precision: Precision = "float32",
    engine: Engine = "auto",
) -> None:
    """Give each track an identity across cameras, and a confidence, without labels."""
    tune_process_for_model(model)
    from reid.commands.link import get_report_path, link

    result = link(
        model,
        data,
        out,
        features=features,
        pattern=pattern,
        layout=layout,
        pictures=pictures,
        device=device,
        precision=precision,
        engine=engine,
    )
    print_result(result["summary"], partial(_format_links, table_path=out, report_path=get_report_path(out)), as_json)


def _format_links(summary: JsonObject, table_path: Path, report_path: Path) -> str:
    from reid.retrieval.linking.summary import HIGH_CONFIDENCE

    camera_rows = [[name, *counts.values()] for name, counts in summary["cameras"].items()]
    tracks, people = format_count(summary["tracks"], "track"), format_count(summary["people"], "person", "people")
    confidence_sentence = (
        f"{summary['confident_tracks']} of {summary['linked_tracks']} linked tracks have a confidence above "
        f"{HIGH_CONFIDENCE}."
    )
    evidence = "appearance and time" if summary["uses_times"] else "appearance"
    return (
        f"{format_table([['', 'Tracks', 'People', 'Also elsewhere'], *camera_rows])}\n\n"
        f"{tracks}, {people}, {summary['people_in_several_cameras']} in several cameras; linked by {evidence}.\n"
        f"{confidence_sentence if summary['linked_tracks'] else 'No track matched another.'}\n"
        f"Links: {escape_value(table_path)}\nReport: {escape_value(report_path)}"
    )


def _format_extraction(result: JsonObject) -> str:
    crops, tracks = format_count(result["crops"], "crop"), format_count(result["tracks"], "track")
    totals = f"{format_count(result['total_crops'], 'crop')} of {format_count(result['total_videos'], 'video')}"
    return (
        f"Cut {crops} of {tracks} from {format_count(result['boxes'], 'box', 'boxes')}.\n"
        f"Skipped: {format_counts(result['skipped']) or 'none'}.\n"
        f"Manifest: {escape_value(result['manifest'])} ({totals})"
    )
