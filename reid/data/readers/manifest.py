"""The CSV manifest: `path` and, optionally, `id`, `camera`, `split`, `track` and `time`."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from reid.data.readers.builder import SPLIT_ALIASES, DatasetBuilder, Row
from reid.data.readers.listing import READABLE_SUFFIXES
from reid.data.readers.manifest_header import Header, find_header
from reid.data.readers.synonyms import FIELD_SYNONYMS, normalize_field_name
from reid.data.tables import unescape_formula
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import read_text

MAX_FILE_SIZE, MAX_ROW_COUNT = 2**30, 10_000_000
MAX_PATH_LENGTH = 4096
IMAGE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, READABLE_SUFFIXES))})\b", re.IGNORECASE)
LABEL_FIELDS = ("id", "camera", "track")
INTEGER = re.compile(r"(-?\d+)(?:[.,]0{1,2})?")
TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d")
UNCLOSED_QUOTE_MESSAGE = "a value spans several lines. Check for an unclosed quote."


def read_manifest(builder: DatasetBuilder, path: Path) -> Header:
    """Add the rows of the CSV manifest at `path` to `builder`, and return its header. Exact repetitions are skipped."""
    text = read_text(path, MAX_FILE_SIZE)
    if text.count("\n") > MAX_ROW_COUNT:
        raise ReidError(f"{path} has more than {MAX_ROW_COUNT:,} rows, the limit for a manifest. Use part of it.")
    lines = io.StringIO(text).readlines()
    header = find_header(lines, path)
    records = dict(_read_records(lines, header, path))
    _check_ignored_values(list(records.values()), header, path)

    def get_column(field: str) -> list[str]:
        column = header.column_by_field.get(field)
        # NFKC normalises no-break spaces and full-width digits, which would otherwise split one label into two.
        return [
            unicodedata.normalize("NFKC", cells[column]) if column is not None else "" for cells in records.values()
        ]

    times, ignored_columns = get_column("time"), header.ignored_columns
    # If the times have no date, take it from a separate column `date`.
    date_column = next((column for column in ignored_columns if header.names[column].casefold() == "date"), None)
    if date_column is not None and any(map(TIME_OF_DAY.match, times)):
        times = [
            time and f"{cells[date_column]} {time}".strip() for cells, time in zip(records.values(), times, strict=True)
        ]
        ignored_columns.remove(date_column)
    path_column = header.column_by_field["path"]
    paths = _resolve_paths({line_number: cells[path_column] for line_number, cells in records.items()}, path)
    seen_rows: set[tuple[str, ...]] = set()
    label_columns = [_strip_zero_fractions(get_column(field)) for field in LABEL_FIELDS]
    columns = paths, get_column("split"), *label_columns, times  # in the order of Row's fields
    for line_number, values in zip(records, zip(*columns, strict=True), strict=True):
        if values in seen_rows:
            builder.skipped["a repetition of an earlier row"].append(values[0])
        else:
            seen_rows.add(values)
            builder.rows.append(Row(*values)._replace(line_number=line_number))
    builder.may_use_decimal_comma = header.separator == ";"
    builder.interpretation.append(_describe_columns(header, ignored_columns))
    return header


def _read_records(lines: Sequence[str], header: Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each record that is neither empty nor a repeated header."""
    reader = csv.reader(lines[header.line_number :], delimiter=header.separator, skipinitialspace=True)
    header_cells, column_count = [name.casefold() for name in header.names], len(header.names)
    path_column, line_number = header.column_by_field["path"], header.line_number + 1
    try:
        for raw_cells in reader:
            is_multiline = header.line_number + reader.line_num > line_number
            if is_multiline and _has_unclosed_quote(raw_cells, header):
                raise ReidError(f"{path}, line {line_number}: {UNCLOSED_QUOTE_MESSAGE}")
            cells = [unescape_formula(cell.strip()) for cell in raw_cells]
            cells += [""] * (column_count - len(cells))
            if any(cells[column_count:]):
                raise ReidError(
                    f"{path}, line {line_number}: more cells than columns. "
                    f"Quote values that contain '{header.separator}'."
                )
            is_repeated_header = cells[path_column].casefold() == header_cells[path_column]
            if any(cells) and not is_repeated_header:
                yield line_number, cells
            line_number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        raise ReidError(
            f"{path}, line {line_number}: {error}. Check for an unclosed quote or an overlong value."
        ) from None


def _has_unclosed_quote(cells: list[str], header: Header) -> bool:
    """Return whether an unclosed quote has probably merged later rows into the multi-line record `cells`.

    Only an ignored column may span lines, and only if its continuation lines name no image file.
    """
    continuation_texts = [cell.strip().partition("\n")[2] for cell in cells]
    field_columns = header.column_by_field.values()
    return any(
        text and (column in field_columns or IMAGE_SUFFIX.search(text))
        for column, text in enumerate(continuation_texts)
    )


def _check_ignored_values(records: list[list[str]], header: Header, path: Path) -> None:
    """Raise ReidError if the values in `records` show that an ignored column holds the splits or the identities."""
    for column in header.ignored_columns:
        name, values = header.names[column], {cells[column].lower() for cells in records} - {""}
        if "split" not in header.column_by_field and len(values) > 1 and values <= SPLIT_ALIASES.keys():
            raise ReidError(f"{path} has a column '{name}' of split names but none named 'split'. Rename or remove it.")
        if FIELD_SYNONYMS.get(normalize_field_name(name)) == "id":
            distinct_ids = {cells[header.column_by_field["id"]] for cells in records}
            if 0 < len(values) < len(distinct_ids) == len(records):
                raise ReidError(
                    f"{path} has a column 'id' that numbers the rows, and a column '{name}'. Remove the first, or "
                    "rename it."
                )


def _strip_zero_fractions(labels: list[str]) -> list[str]:
    """Return `labels` with `81.0` replaced by `81`, if all of them are integers or blank.

    pandas writes integers in that form if the column has a blank cell.
    """
    matches = {label: INTEGER.fullmatch(label) for label in set(labels) - {""}}
    integer_by_label = {label: match[1] for label, match in matches.items() if match}
    return [integer_by_label.get(label, "") for label in labels] if len(integer_by_label) == len(matches) else labels


def _resolve_paths(text_by_line: dict[int, str], manifest_path: Path) -> list[str]:
    """Return the values of `text_by_line` as absolute paths, resolved against the directory of `manifest_path`."""

    @cache
    def resolve_directory(directory: str) -> str:
        return str((manifest_path.parent / directory).resolve()).rstrip(os.sep) + os.sep

    paths = []
    for line_number, text in text_by_line.items():
        if not text:
            raise ReidError(f"{manifest_path}, line {line_number}: the path is empty. Fill it in or delete the row.")
        if "\0" in text or len(text) > MAX_PATH_LENGTH:
            raise ReidError(
                f"{manifest_path}, line {line_number}: the path has a NUL or over {MAX_PATH_LENGTH} characters."
            )
        directory, separator, name = text.replace("\\", "/").rpartition("/")
        paths.append(resolve_directory(directory + separator) + name)
    return paths


def _describe_columns(header: Header, ignored_columns: list[int]) -> str:
    """Return a phrase that lists the columns of `header` that were read, and `ignored_columns`."""
    names = [
        field if header.names[column].casefold() == field else f"{header.names[column]} as {field}"
        for field, column in header.column_by_field.items()
    ]
    ignored_names = format_truncated_list(header.names[column] for column in ignored_columns)
    return f"columns read: {', '.join(names)}" + (f"; columns ignored: {ignored_names}" if ignored_names else "")
