"""`reid match`."""

from collections.abc import Iterable
from pathlib import Path

from reid.data.crop_table import CropTable
from reid.data.pixels import ImageInput
from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.report.match_image import check_match_image_output, draw_matches
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.index_directory import is_index, load_index
from reid.retrieval.matching import QueryResult, check_match_options, match_queries
from reid.retrieval.model import Model
from reid.retrieval.queries import read_queries
from reid.utils.errors import ReidError
from reid.utils.files import StrPath, write_bytes


def match(
    model: StrPath,
    query: ImageInput | Iterable[ImageInput],
    gallery: StrPath,
    *,
    pattern: str | None = None,
    layout: str | None = None,
    query_pattern: str | None = None,
    query_layout: str | None = None,
    top: int = 5,
    threshold: float | None = None,
    centre_cameras: bool = False,
    picture: StrPath | None = None,
    device: str = "auto",
    precision: str = "float32",
    engine: str = "auto",
) -> list[QueryResult]:
    """Return, for each image in `query`, the `top` images of `gallery` whose cosine similarity reaches `threshold`.

    `query` is DATA or anything that `Model.embed` accepts, and `gallery` is an index or DATA. If DATA has query and
    gallery splits, the corresponding split is used. `layout` and `pattern` read the gallery's labels, and
    `query_layout` and `query_pattern` the queries'. `centre_cameras` reorders the matches with each camera's mean
    feature subtracted. `picture` names a PNG file to draw the matches in.

    Each call loads `model`. For repeated queries, use `reid.Gallery`.

    `device`, `precision` and `engine` are those of `reid.Model`.

    >>> from reid import pipeline
    >>> (result,) = pipeline.match("runs/new-site/model.safetensors", "new-site/gate/0001.jpg", "gallery", top=3)
    >>> len(result["matches"]), list(result["matches"][0])
    (3, ['path', 'id', 'camera', 'similarity'])
    """
    check_match_options(top, threshold)
    query_crops, query_images = read_queries(query, query_pattern, query_layout)
    gallery_content = _read_gallery(gallery, pattern, layout)
    if picture is not None:
        # Listing the paths reads a whole index, and only an existing file can be one of them.
        gallery_paths = _get_paths(gallery_content) if Path(picture).exists() else []
        check_match_image_output(Path(picture), [model, *query_crops.paths, *gallery_paths])

    loaded_model = Model(model, device, precision, engine)
    if isinstance(gallery_content, GalleryIndex):
        gallery_index = gallery_content
        gallery_index.check_fingerprint(loaded_model.fingerprint)
    else:
        gallery_index = GalleryIndex.from_embeddings(loaded_model.embed_crops(gallery_content))
    queries = loaded_model.embed_crops(query_crops, query_images)
    results = match_queries(gallery_index, queries, top, threshold, centre_cameras)
    if picture is not None:
        write_bytes(Path(picture), draw_matches(results, query_images))
    return results


def _read_gallery(gallery: StrPath, pattern: str | None, layout: str | None) -> GalleryIndex | CropTable:
    """Return the memory-mapped index at `gallery` or, if that is other DATA, its validated crops to embed."""
    if is_index(Path(gallery)):
        if pattern or layout:
            raise ReidError(
                "--layout and --pattern read the gallery, and an index has its labels. For queries, use "
                "--query-layout or --query-pattern."
            )
        return load_index(Path(gallery))
    dataset = read_dataset(gallery, pattern, layout)
    crops = dataset.crops[dataset.crops.get_searchable_mask()]
    validate_dataset(dataset, crops)
    return crops


def _get_paths(gallery_content: GalleryIndex | CropTable) -> list[str]:
    return gallery_content.get_paths() if isinstance(gallery_content, GalleryIndex) else gallery_content.paths.tolist()
