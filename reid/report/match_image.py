"""The image that `reid match --picture` writes: a grid of queries and their matches."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from reid.data.pixels import ImageError, ImageInput, decode_image
from reid.retrieval.matching import QueryResult
from reid.utils.files import StrPath, check_output_file
from reid.utils.logger import logger

SOFTWARE_KEY, SOFTWARE_NAME = "Software", "reid match"
TILE_HEIGHT, TILE_WIDTH, CAPTION_HEIGHT, MARGIN = 128, 64, 16, 6  # in pixels
QUERY_SEPARATION = 2 * MARGIN  # the additional space between a query and its first match
MAX_QUERY_COUNT, MAX_MATCH_COUNT = 100, 20


def check_match_image_output(path: Path, inputs: Iterable[StrPath]) -> None:
    """Raise an error if `path` lacks the suffix .png, is one of `inputs`, or exists and is not from `draw_matches`."""
    check_output_file(path, ".png", _is_match_image, inputs)


def _is_match_image(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get(SOFTWARE_KEY) == SOFTWARE_NAME
    return False


def draw_matches(results: list[QueryResult], query_images: Sequence[ImageInput]) -> bytes:
    """Return a PNG with a row for each of `results`: its image in `query_images`, then its captioned matches."""
    if len(results) > MAX_QUERY_COUNT:
        logger.info(f"The --picture file shows the first {MAX_QUERY_COUNT} of {len(results)} queries.")
    rows = [_make_row(result, image) for result, image in zip(results[:MAX_QUERY_COUNT], query_images, strict=False)]
    cell_width, cell_height = TILE_WIDTH + MARGIN, TILE_HEIGHT + CAPTION_HEIGHT + MARGIN
    column_count, row_count = max(map(len, rows), default=1), max(len(rows), 1)
    canvas = Image.new("RGB", (MARGIN + QUERY_SEPARATION + column_count * cell_width, row_count * cell_height), "white")
    for row_index, cells in enumerate(rows):
        for column_index, (image, caption) in enumerate(cells):
            left = MARGIN + column_index * cell_width + (QUERY_SEPARATION if column_index else 0)
            top = MARGIN + row_index * cell_height
            with suppress(ImageError):  # the file of an index entry may no longer exist
                canvas.paste(Image.fromarray(decode_image(image, (TILE_HEIGHT, TILE_WIDTH))), (left, top))
            ImageDraw.Draw(canvas).text((left, top + TILE_HEIGHT + 2), caption, "black")
    buffer, metadata = io.BytesIO(), PngInfo()
    metadata.add_text(SOFTWARE_KEY, SOFTWARE_NAME)
    canvas.save(buffer, "PNG", pnginfo=metadata)
    return buffer.getvalue()


def _make_row(result: QueryResult, query_image: ImageInput) -> list[tuple[ImageInput, str]]:
    """Return the image and the caption of each cell in the row of `result`."""
    match_cells = [(match["path"], f"{match['similarity']:.3f}") for match in result["matches"][:MAX_MATCH_COUNT]]
    return [(query_image, "query"), *(match_cells or [("", "no match")])]
