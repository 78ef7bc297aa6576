"""The MOT text format: `frame,id,left,top,width,height,...` in pixels, with frames from 1."""

import csv
import re
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

import numpy as np

from reid.data.readers.manifest_header import MAX_HEADER_LINE_NUMBER
from reid.data.readers.synonyms import normalize_field_name
from reid.data.video.boxes import TrackBoxes, is_index
from reid.utils.errors import ReidError, format_value
from reid.utils.files import read_text
from reid.utils.logger import logger
from reid.utils.text import format_count

MAX_FILE_SIZE = 2**30
SEPARATORS = ";\t| ,"  # the comma comes last, since with another separator it may be the decimal mark
FIELDS = ("frame", "id", "left", "top", "width", "height")
CORNER_FIELDS = ("frame", "id", "left", "top", "right", "bottom")
# In order of precedence: the standard header ends with the world coordinates x, y and z.
COLUMN_NAMES_BY_FIELD = {
    "frame": "frame frameid frameno framenum framenumber frameidx frameindex",
    "id": "track trackid trackerid tid objectid objid targetid id identity",
    "left": "left bbleft bboxleft x1 xmin bbx bboxx x",
    "top": "top bbtop bboxtop y1 ymin bby bboxy y",
    "width": "width bbwidth bboxwidth w bbw bboxw",
    "height": "height bbheight bboxheight h bbh bboxh",
    "right": "right x2 xmax",
    "bottom": "bottom y2 ymax",
}
NUMBER = re.compile(r"[+-]?[.,]?\d+([.,]\d+)*\.?([eE][+-]?\d+)?")
GROUPED_INTEGER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
FORMAT_ADVICE = f"Each line must begin with {','.join(FIELDS)}."


def read_mot_file(path: Path) -> TrackBoxes:
    """Return the boxes in the MOT text file at `path`. Title lines and a header may precede them."""
    numbered_lines = enumerate(read_text(path, MAX_FILE_SIZE).split("\n"), 1)
    line_by_number = {number: line for number, line in numbered_lines if line.strip(f'{SEPARATORS}"')}
    separator, first_line_number = _find_first_box(line_by_number, path)
    records = {number: _split_line(line, separator) for number, line in line_by_number.items()}
    leading_records = [records.pop(number) for number in line_by_number if number < first_line_number]
    column_by_field = _assign_columns(leading_records, path)

    min_cell_count = max(column_by_field.values()) + 1
    records = {number: cells for number, cells in records.items() if cells not in leading_records}  # repeated headers
    for number, cells in records.items():
        if len(cells) < min_cell_count:
            value_count = format_count(len(cells), "value")
            raise ReidError(f"{path}, line {number}: {value_count} instead of {min_cell_count}. {FORMAT_ADVICE}")
    line_numbers = list(records)
    frames, tracks, *coordinates = (
        _parse_column([cells[column] for cells in records.values()], field, separator, line_numbers, path)
        for field, column in column_by_field.items()
    )
    corners = np.stack(coordinates, axis=1)
    if "width" in column_by_field:
        corners[:, 2:] += corners[:, :2]
    if frames.min() == 0:
        logger.info(f"{path} has a frame 0, so its frames are read as counted from 0.")
        frames += 1
    return TrackBoxes(path, frames.astype(np.int64), tracks.astype(np.int64), corners)


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))


def _find_first_box(line_by_number: dict[int, str], path: Path) -> tuple[str, int]:
    """Return the separator of the first complete box, and the number of the first line that is mostly numbers."""
    leading_lines = dict(islice(line_by_number.items(), MAX_HEADER_LINE_NUMBER))

    def count_numbers(line: str, separator: str) -> int:
        return sum(bool(NUMBER.fullmatch(cell.strip())) for cell in _split_line(line, separator))

    for line, separator in product(leading_lines.values(), SEPARATORS):
        if count_numbers(line, separator) >= len(FIELDS):
            # A damaged first box must give an error, and not pass for a title.
            return separator, next(
                number for number, text in leading_lines.items() if 2 * count_numbers(text, separator) >= len(FIELDS)
            )
    raise ReidError(f"{path} has no boxes in the MOT text format. {FORMAT_ADVICE}")


def _assign_columns(leading_records: Sequence[list[str]], path: Path) -> dict[str, int]:
    """Return the column index of each field, from the header among `leading_records` or else in the standard order."""
    headers = [cells for cells in leading_records if sum(bool(cell.strip()) for cell in cells) >= len(FIELDS)]
    for names in reversed(headers):
        column_by_name = {normalize_field_name(name): column for column, name in enumerate(names)}
        columns_by_field = {
            field: [column_by_name[name] for name in known_names.split() if name in column_by_name]
            for field, known_names in COLUMN_NAMES_BY_FIELD.items()
        }
        for required_fields in (FIELDS, CORNER_FIELDS):
            if all(columns_by_field[field] for field in required_fields):
                return {field: columns_by_field[field][0] for field in required_fields}
    if headers:
        raise ReidError(
            f"{path} has the line {format_value(' '.join(headers[-1]))} before its boxes, which is not a known header. "
            f"Name the columns {','.join(FIELDS)}, or delete the line if they are in that order."
        )
    return {field: column for column, field in enumerate(FIELDS)}


def _parse_column(texts: list[str], field: str, separator: str, line_numbers: list[int], path: Path) -> np.ndarray:
    """Return `texts`, the cells of `field`, as float64 (N,). Raise a ReidError that locates an invalid one."""

    def make_error(row: int, reason: str) -> ReidError:
        return ReidError(f"{path}, line {line_numbers[row]}: the {field} {format_value(texts[row].strip())} {reason}.")

    has_comma = any("," in text for text in texts)
    if has_comma or separator == ";":  # a spreadsheet may have grouped the digits
        marked_rows = [row for row, text in enumerate(texts) if "," in text or "." in text]
        if 0 < len(marked_rows) < len(texts) and all(GROUPED_INTEGER.fullmatch(texts[row]) for row in marked_rows):
            raise make_error(marked_rows[0], "is ambiguous. Save the numbers without thousands separators")
    values = np.array([_parse_number(text.replace(",", ".") if has_comma else text) for text in texts])
    if not np.isfinite(values).all():
        raise make_error(int(np.isfinite(values).argmin()), "is not a finite number without thousands separators")
    if field in ("frame", "id") and not is_index(values).all():
        raise make_error(int(is_index(values).argmin()), f"is not an integer. {FORMAT_ADVICE.rstrip('.')}")
    if field == "frame" and values.min() < 0:
        raise make_error(int(values.argmin()), "is negative")
    return values


def _parse_number(text: str) -> float:
    """Return `text` as a float, or NaN if it is not a number."""
    try:
        return float(text)
    except ValueError:
        return np.nan
