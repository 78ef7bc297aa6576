"""`reid remove`."""

from collections.abc import Sequence
from pathlib import Path

from reid.retrieval.index_directory import is_index, open_index_for_update, save_index
from reid.retrieval.removal import EntrySelector, RemoveResult, remove_entries
from reid.utils.errors import ReidError
from reid.utils.files import StrPath


def remove(
    index: StrPath,
    paths: StrPath | Sequence[StrPath] = (),
    *,
    id: str | Sequence[str] = (),
    track: str | Sequence[str] = (),
) -> RemoveResult:
    """Erase entries and their features from the directory `index`, and return the removed and remaining counts.

    `paths` selects files or directories, `id` identities, and `track` tracks written as CAMERA/TRACK. If any one value
    selects no entry, nothing is erased.

    >>> from reid import pipeline
    >>> _ = pipeline.index("runs/new-site/model.safetensors", "new-site/gate", out="gate-index")
    >>> pipeline.remove("gate-index", "new-site/gate/0001.jpg")["removed"]
    1
    """
    selector = EntrySelector.from_arguments(paths, id, track)
    directory = Path(index)
    if not is_index(directory):
        raise ReidError(f"{directory} is not an index. Give the --out of `reid index`.")
    with open_index_for_update(directory) as gallery_index:
        assert gallery_index is not None
        result = remove_entries(gallery_index, selector)
        save_index(gallery_index, directory)
    return result
