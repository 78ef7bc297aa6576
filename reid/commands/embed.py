"""`reid embed`."""

from dataclasses import replace
from pathlib import Path

from reid.data.images import add_content_hashes
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.evaluation.embeddings import Embeddings, check_embeddings_output
from reid.retrieval.model import Model
from reid.utils.files import StrPath


def embed(
    model: StrPath,
    data: StrPath,
    out: StrPath | None = None,
    *,
    pattern: str | None = None,
    layout: str | None = None,
    device: str = "auto",
    precision: str = "float32",
    engine: str = "auto",
) -> Embeddings:
    """Return the features of all images in `data` under `model`, with their paths and labels.

    If `out` is given, they are also written to that .npz file. `layout` and `pattern` read labels from a directory's
    paths.

    `device`, `precision` and `engine` are those of `reid.Model`.

    >>> from reid import pipeline
    >>> embeddings = pipeline.embed("runs/new-site/model.safetensors", "new-site", layout="camera")
    >>> len(embeddings.features) == len(embeddings.paths), "gate" in embeddings.cameras
    (True, True)
    """
    if out is not None:
        check_embeddings_output(Path(out), [model, data])
    dataset = read_dataset(data, pattern, layout)
    validate_dataset(dataset)
    embeddings = Model(model, device, precision, engine).embed_crops(add_content_hashes(dataset.crops))
    embeddings = replace(embeddings, origin=str(dataset.location.resolve()))
    if out is not None:
        embeddings.save(out)
    return embeddings
