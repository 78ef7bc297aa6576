"""`reid split`."""

from pathlib import Path

from reid.data.inspection import DatasetSummary, inspect_dataset
from reid.data.manifest_writer import write_manifest
from reid.data.readers import read_dataset
from reid.data.splitting import split_dataset
from reid.data.validation import validate_dataset
from reid.utils.files import StrPath


def split(
    data: StrPath,
    out: StrPath,
    *,
    pattern: str | None = None,
    layout: str | None = None,
    test_share: float = 0.5,
    seed: int = 0,
) -> DatasetSummary:
    """Write the manifest `out`, which splits `data` into train, query and gallery, and return its `inspect` summary.

    The fraction `test_share` of the identities, sampled with `seed`, forms the query and gallery; no identity is in
    both train and test. `layout` and `pattern` read labels from a directory's paths.

    >>> from reid import pipeline
    >>> summary = pipeline.split("labelled", "half-test.csv", layout="id/camera", test_share=0.5)
    >>> summary["train"]["identities"], summary["query"]["identities"]
    (7, 8)
    """
    dataset = read_dataset(data, pattern, layout)
    validate_dataset(dataset)
    partitioned_dataset = split_dataset(dataset, test_share, seed)
    write_manifest(partitioned_dataset.crops, Path(out))
    return inspect_dataset(partitioned_dataset)
