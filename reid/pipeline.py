"""The Python interface: each command as a function. An error that the caller can fix raises `ReidError`."""

from reid.commands.compare import compare
from reid.commands.demo import demo
from reid.commands.draw_videos import draw_videos
from reid.commands.embed import embed
from reid.commands.evaluate import evaluate
from reid.commands.export import export
from reid.commands.extract_crops import extract_crops
from reid.commands.index import index
from reid.commands.inspect import inspect
from reid.commands.link import link
from reid.commands.match import match
from reid.commands.remove import remove
from reid.commands.report import report
from reid.commands.run import adapt, run, search, train
from reid.commands.split import split
from reid.commands.threshold import threshold
from reid.run.results import Results

__all__ = [
    "Results",
    "adapt",
    "compare",
    "demo",
    "draw_videos",
    "embed",
    "evaluate",
    "export",
    "extract_crops",
    "index",
    "inspect",
    "link",
    "match",
    "remove",
    "report",
    "run",
    "search",
    "split",
    "threshold",
    "train",
]
