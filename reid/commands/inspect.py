"""`reid inspect`."""

from reid.data.inspection import DatasetSummary, inspect_dataset
from reid.data.readers import read_dataset
from reid.utils.files import StrPath


def inspect(
    data: StrPath, pattern: str | None = None, *, layout: str | None = None, decode: bool = False
) -> DatasetSummary:
    """Return a summary of `data`: the counts per split, `histograms`, `problems`, and how it was read.

    `layout` and `pattern` read labels from a directory's paths. With `decode`, every image is decoded, and not only
    those that appear incomplete.

    >>> from reid import pipeline
    >>> summary = pipeline.inspect("new-site", layout="camera")
    >>> summary["train"]["cameras"], summary["problems"]
    (4, [])
    """
    return inspect_dataset(read_dataset(data, pattern, layout), decode)
