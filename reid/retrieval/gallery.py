"""The public gallery: a model and a searchable index that stay in memory between calls."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.images import add_content_hashes
from reid.data.pixels import ImageInput
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.index_directory import Revision, load_index, lock_index_directory, read_revision, save_index
from reid.retrieval.indexing import read_crops_to_index
from reid.retrieval.inputs import Labels, to_image_list, to_label_list, to_stored_path
from reid.retrieval.matching import QueryResult, check_match_options, match_queries
from reid.retrieval.model import Model
from reid.retrieval.queries import read_queries
from reid.retrieval.removal import EntrySelector, RemoveResult, remove_entries
from reid.retrieval.synchronization import NO_DATASET_ORIGIN, IndexResult, synchronize_index
from reid.utils.errors import ReidError, format_truncated_list, format_value
from reid.utils.files import StrPath

DEFAULT_NAME = re.compile(r"image (?P<number>[0-9]{1,18})")


class Gallery:
    """A searchable set of images, embedded by `model`, which is a `reid.Model` or the path of a model file.

    A new gallery is empty. The model is loaded once, and changes stay in memory until `save`. Several threads may call
    `match` at once, but not while another thread changes the gallery.

    >>> import reid
    >>> gallery = reid.Gallery("runs/new-site/model.safetensors")
    >>> gallery.add(["new-site/gate/0001.jpg", "new-site/hall/0001.jpg"], ids=["17", "42"])["added"]
    2
    >>> (result,) = gallery.match("new-site/gate/0002.jpg")
    >>> sorted(match["id"] for match in result["matches"])
    ['17', '42']
    """

    def __init__(self, model: Model | StrPath) -> None:
        if not isinstance(model, Model | str | os.PathLike):
            raise ReidError(f"model must be a reid.Model or the path of a model file; got {format_value(model)}.")
        self._model = model if isinstance(model, Model) else Model(model)
        self._index = GalleryIndex.create_empty(self._model.fingerprint, self._model.feature_dim)
        # For each resolved index directory, the revision that this gallery last loaded or saved.
        self._revisions: dict[Path, Revision | None] = {}

    @classmethod
    def load(cls, index_directory: StrPath, model: Model | StrPath) -> Self:
        """Return the gallery in `index_directory`, read into memory. `model` must be the model that built the index.

        >>> import reid
        >>> len(reid.Gallery.load("gallery", "runs/new-site/model.safetensors")) > 0
        True
        """
        directory = Path(index_directory)
        # The revision is read first: if a writer intervenes, `save` then refuses instead of overwriting its update.
        revision = read_revision(directory)
        stored_index = load_index(directory, mapped=False)
        gallery = cls(model)
        stored_index.check_fingerprint(gallery.model.fingerprint)
        gallery._index = stored_index
        gallery._revisions[directory.resolve()] = revision
        return gallery

    @property
    def model(self) -> Model:
        """The model that embeds the entries and the queries."""
        return self._model

    def __len__(self) -> int:
        return len(self._index)

    def add(
        self,
        images: ImageInput | Iterable[ImageInput],
        *,
        ids: Labels = None,
        cameras: Labels = None,
        tracks: Labels = None,
        names: Labels = None,
    ) -> IndexResult:
        """Add `images`, which may be anything that `Model.embed` accepts, and return the counts of changed entries.

        `ids`, `cameras` and `tracks` each give one label per image, or a single label for all; None is unknown. `names`
        gives each entry the unique name that `match` returns as `path` and that `remove` accepts. By default, a file
        is named by its absolute path, and in-memory images are numbered: `image 0`, `image 1`. An existing entry of the
        same name is replaced, labels included. After an error, the gallery is unchanged.

        Each call takes time proportional to the size of the gallery, so add many images in one call.

        >>> import reid
        >>> from PIL import Image
        >>> gallery = reid.Gallery("runs/new-site/model.safetensors")
        >>> gallery.add(Image.open("new-site/gate/0001.jpg"), ids="17", cameras="gate", names="frame 17")
        {'added': 1, 'updated': 0, 'removed': 0, 'images': 1, 'exact': True}
        """
        image_list = to_image_list(images)
        image_count = len(image_list)
        crops = CropTable.from_columns(
            self._make_entry_names(image_list, to_label_list(names, image_count, "names")),
            ids=to_label_list(ids, image_count, "ids"),
            cameras=to_label_list(cameras, image_count, "cameras"),
            tracks=to_label_list(tracks, image_count, "tracks"),
        )
        features = self._model.embed(image_list)
        crops = crops.with_columns(hashes=_hash_image_files(image_list))
        result, _ = synchronize_index(self._index, crops, NO_DATASET_ORIGIN, lambda rows: features[rows])
        return result

    def add_data(self, data: StrPath, *, layout: str | None = None, pattern: str | None = None) -> IndexResult:
        """Add the directory or manifest `data` as `reid index` does, and return the counts of changed entries.

        `layout` and `pattern` read labels from a directory's paths. If `data` has a gallery split, only that split is
        added. Adding the same `data` again embeds only new content, and removes the entries that it no longer lists.

        >>> import reid
        >>> gallery = reid.Gallery("runs/new-site/model.safetensors")
        >>> gallery.add_data("new-site", layout="camera")["added"] == len(gallery)
        True
        """
        crops, origin = read_crops_to_index(data, pattern, layout)
        result, _ = synchronize_index(self._index, crops, origin, lambda rows: self._model.embed(crops.paths[rows]))
        return result

    def match(
        self,
        query: ImageInput | Iterable[ImageInput],
        *,
        top: int = 5,
        threshold: float | None = None,
        centre_cameras: bool = False,
        cameras: Labels = None,
        query_layout: str | None = None,
        query_pattern: str | None = None,
    ) -> list[QueryResult]:
        """Return, for each image in `query`, the `top` most similar entries whose similarity reaches `threshold`.

        `query` is a directory, a manifest, or anything that `Model.embed` accepts. A file never matches its own path.
        `centre_cameras` reorders the matches with each camera's mean feature subtracted. It needs the camera of each
        query: give `cameras`, as for `add`, or read them from a directory with `query_layout` or `query_pattern`.

        >>> import reid
        >>> from PIL import Image
        >>> gallery = reid.Gallery.load("gallery", "runs/new-site/model.safetensors")
        >>> (result,) = gallery.match(Image.open("new-site/gate/0001.jpg"), top=3)
        >>> result["query"], len(result["matches"])
        ('crop 0', 3)
        """
        check_match_options(top, threshold)
        crops, images = read_queries(query, query_pattern, query_layout)
        if cameras is not None:
            crops = crops.with_columns(cameras=to_label_list(cameras, len(crops), "cameras"))
        return match_queries(self._index, self._model.embed_crops(crops, images), top, threshold, centre_cameras)

    def remove(
        self,
        paths: StrPath | Sequence[StrPath] = (),
        *,
        id: str | int | Sequence[str | int] = (),
        track: str | Sequence[str] = (),
    ) -> RemoveResult:
        """Remove entries and their features, and return the numbers of removed and remaining entries.

        `paths` selects files, directories or entry names, `id` identities, and `track` tracks written as CAMERA/TRACK.
        If any one value selects no entry, nothing is removed.

        >>> import reid
        >>> gallery = reid.Gallery("runs/new-site/model.safetensors")
        >>> _ = gallery.add(["new-site/gate/0001.jpg", "new-site/hall/0001.jpg"], ids=["17", "42"])
        >>> gallery.remove(id="17")
        {'removed': 1, 'images': 1}
        """
        return remove_entries(self._index, EntrySelector.from_arguments(paths, id, track))

    def save(self, directory: StrPath) -> None:
        """Write the gallery atomically to `directory`, as an index that `load` and the commands read.

        An existing index is replaced only if this gallery loaded or saved it, and nothing has changed it since.

        >>> import tempfile
        >>> import reid
        >>> gallery = reid.Gallery.load("gallery", "runs/new-site/model.safetensors")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     gallery.save(directory)
        ...     len(reid.Gallery.load(directory, gallery.model)) == len(gallery)
        True
        """
        directory = Path(directory)
        with lock_index_directory(directory):
            stored_revision = read_revision(directory)
            if stored_revision is not None:
                self._check_replaceable(directory, stored_revision)
            # Generations are numbered per directory, and this gallery may have been saved to several.
            self._index.generation = 0 if stored_revision is None else stored_revision.generation
            try:
                save_index(self._index, directory)
            finally:  # a failure to delete the old files comes after the new ones have taken effect
                self._revisions[directory.resolve()] = read_revision(directory)

    def _check_replaceable(self, directory: Path, stored_revision: Revision) -> None:
        """Raise an error unless `stored_revision` is the last that this gallery read from or wrote to `directory`."""
        if directory.resolve() not in self._revisions:
            raise ReidError(
                f"{directory} holds an index that this gallery was not loaded from, and saving would discard its "
                "entries. Save to another directory, or open that index with Gallery.load and add to it."
            )
        if stored_revision != self._revisions[directory.resolve()]:
            raise ReidError(
                f"The index {directory} has changed since this gallery loaded or saved it, and saving would discard "
                "those changes. Save to another directory, or call Gallery.load again and repeat your changes."
            )

    def _make_entry_names(self, images: list[ImageInput], given_names: list[str]) -> list[str]:
        """Return a distinct name for each of `images`: its entry in `given_names`, or a default where that is blank."""
        names = [
            name or (to_stored_path(Path(image)) if isinstance(image, str | os.PathLike) else "")
            for image, name in zip(images, given_names, strict=True)
        ]
        if "" in names:
            numbers = count(_get_next_image_number([*self._index.get_paths(), *names]))
            names = [name or f"image {next(numbers)}" for name in names]
        if duplicates := [name for name, occurrence_count in Counter(names).items() if occurrence_count > 1]:
            raise ReidError(f"Each image needs a distinct path or name; repeated: {format_truncated_list(duplicates)}.")
        return names


def _get_next_image_number(names: Iterable[str]) -> int:
    """Return the number after the highest one that a default name in `names` has, or 0 if there is none."""
    return 1 + max((int(match["number"]) for name in names if (match := DEFAULT_NAME.fullmatch(name))), default=-1)


def _hash_image_files(images: list[ImageInput]) -> np.ndarray:
    """Return the content hash (N,) of each of `images` that is a file, and "" for each in-memory image."""
    path_by_row = {row: os.fspath(image) for row, image in enumerate(images) if isinstance(image, str | os.PathLike)}
    hashes = np.full(len(images), "", dtype=object)
    hashes[list(path_by_row)] = add_content_hashes(CropTable.from_columns(list(path_by_row.values()))).hashes
    return hashes
