"""Reading of feature files: the output of `reid embed`, or query and gallery arrays from another program."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from reid.config.migrations import migrate_embeddings
from reid.data.crop_table import SPLITS, CropTable
from reid.data.labels import find_label_errors
from reid.evaluation.array_files import read_arrays
from reid.evaluation.embeddings import TEXT_COLUMNS, Embeddings, compute_row_norms
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import validate_header
from reid.utils.logger import logger

type Arrays = dict[str, np.ndarray]

# The accepted array names after `query_` or `gallery_`: the documented one, and that of common MATLAB scripts.
EXTERNAL_SUFFIXES = {"features": ("features", "f"), "ids": ("ids", "label"), "cameras": ("cameras", "cam")}
JUNK_ID = "-1"
UNIT_NORM_TOLERANCE = 1e-4


def read_feature_file(path: Path) -> Embeddings:
    """Return the validated content of `path`. A file from another program gets placeholder paths and no model."""
    arrays = read_arrays(path)
    if "format" in arrays:
        embeddings, junk_count = _parse_embeddings_file(arrays, path), 0
    else:
        embeddings, junk_count = _parse_external_file(arrays, path)
    split_sizes = [f"{size} {name}" for name in SPLITS if (size := np.count_nonzero(embeddings.crops.splits == name))]
    junk_suffix = f"; {junk_count} left out: benchmark junk (identity -1)" if junk_count else ""
    logger.info(f"{path}: {len(embeddings.crops)} features ({', '.join(split_sizes)}){junk_suffix}")
    if errors := find_label_errors(embeddings.crops):
        raise ReidError(f"{path}: {errors[0]}", *errors[1:])
    return embeddings


def _parse_embeddings_file(arrays: Arrays, path: Path) -> Embeddings:
    """Return the embeddings in `arrays`, which `reid embed` wrote to `path`."""
    header = {key: arrays[key].item() for key in ("format", "version") if key in arrays and arrays[key].size == 1}
    validate_header(header, "embeddings", path)
    _check_required_arrays(arrays, ["features", "paths", "ids", "cameras", "splits"], path)
    features = _get_features(arrays, "features")
    row_count = len(features)
    arrays = migrate_embeddings(arrays, row_count)
    columns = {name: _get_labels(arrays, name, row_count) for name in (*TEXT_COLUMNS, "hashes")}
    times, original_norms = _get_column(arrays, "times", row_count), _get_column(arrays, "norms", row_count)
    if times.dtype.kind not in "fiu" or original_norms.dtype.kind not in "fiu":
        raise ReidError(f"In {path}, times and norms must be numbers.")
    columns["splits"] = np.where(columns["splits"] == "", "train", np.strings.lower(columns["splits"]))
    if unknown_splits := sorted(set(columns["splits"].tolist()) - set(SPLITS)):
        raise ReidError(f"{path} has the unknown splits {format_truncated_list(unknown_splits)}.")
    crops = CropTable.from_columns(**columns, times=times)
    fingerprint, origin = str(arrays.get("model", "")), str(arrays["origin"])
    is_normalized = np.abs(compute_row_norms(features) - 1).max() <= UNIT_NORM_TOLERANCE
    if is_normalized:
        return Embeddings(features, crops, fingerprint, original_norms.astype(np.float32), origin)
    return Embeddings.from_raw_features(features, crops, fingerprint, origin)


def _parse_external_file(arrays: Arrays, path: Path) -> tuple[Embeddings, int]:
    """Return the query and gallery rows of `arrays` without junk, and the number of junk rows."""
    array_names = {
        (split, column): _find_array_name(arrays, split, column)
        for split in ("query", "gallery")
        for column in EXTERNAL_SUFFIXES
    }
    _check_required_arrays(arrays, list(array_names.values()), path)

    def parse_split(split: str) -> tuple[np.ndarray, CropTable]:
        features = _get_features(arrays, array_names[split, "features"])
        ids = _get_labels(arrays, array_names[split, "ids"], len(features))
        cameras = _get_labels(arrays, array_names[split, "cameras"], len(features))
        placeholder_paths = [f"{split} {row}" for row in range(len(features))]
        return features, CropTable.from_columns(placeholder_paths, splits=split, ids=ids, cameras=cameras)

    query_features, query_crops = parse_split("query")
    gallery_features, gallery_crops = parse_split("gallery")
    if query_features.shape[1] != gallery_features.shape[1]:
        raise ReidError(
            f"The query features have {query_features.shape[1]} columns and the gallery features "
            f"{gallery_features.shape[1]}. Embed both with the same model."
        )
    query_rows = np.flatnonzero(query_crops.ids != JUNK_ID)
    gallery_rows = np.flatnonzero(gallery_crops.ids != JUNK_ID)
    features = np.empty((len(query_rows) + len(gallery_rows), query_features.shape[1]), dtype=np.float32)
    _copy_rows_unbuffered(query_features, query_rows, features[: len(query_rows)])
    _copy_rows_unbuffered(gallery_features, gallery_rows, features[len(query_rows) :])
    crops = CropTable.concatenate([query_crops[query_rows], gallery_crops[gallery_rows]])
    junk_count = len(query_crops) + len(gallery_crops) - len(crops)
    return Embeddings.from_raw_features(features, crops), junk_count


def _find_array_name(arrays: Arrays, split: str, column: str) -> str:
    """Return the name under which `arrays` holds `column` of `split`, or the documented name if it is absent."""
    accepted_names = [f"{split}_{suffix}" for suffix in EXTERNAL_SUFFIXES[column]]
    return next((name for name in accepted_names if name in arrays), accepted_names[0])


def _copy_rows_unbuffered(source: np.ndarray, rows: np.ndarray, destination: np.ndarray) -> None:
    """Write `source[rows]` to `destination`.

    No index is clipped. The mode is chosen because the default one allocates a buffer of the size of `destination`.
    """
    np.take(source, rows, axis=0, out=destination, mode="clip")


def _check_required_arrays(arrays: Mapping[str, np.ndarray], names: list[str], path: Path) -> None:
    if missing_names := [name for name in names if name not in arrays]:
        raise ReidError(f"{path} lacks {', '.join(missing_names)}. It holds: {format_truncated_list(arrays)}.")
    if object_names := [name for name in names if arrays[name].dtype.hasobject]:
        raise ReidError(
            f"In {path}, {object_names[0]} holds Python objects or cells. Save it as numbers or plain text."
        )


def _get_features(arrays: Arrays, name: str) -> np.ndarray:
    """Return `arrays[name]` as finite float32 features (N, D)."""
    if arrays[name].ndim != 2 or not arrays[name].size or arrays[name].dtype.kind not in "fiub":
        raise ReidError(f"{name} is {arrays[name].dtype} {arrays[name].shape}. It needs one row of numbers per image.")
    features = arrays[name].astype(np.float32, copy=False)
    if not np.isfinite(compute_row_norms(features)).all():
        raise ReidError(f"{name} holds NaN or infinite values. Embed the images again.")
    return features


def _get_column(arrays: Arrays, name: str, row_count: int) -> np.ndarray:
    """Return `arrays[name]` with the shape (row_count,)."""
    if arrays[name].size != row_count:
        raise ReidError(f"{name} has {arrays[name].size} values for {row_count} features. It needs one per image.")
    return arrays[name].ravel()


def _get_labels(arrays: Arrays, name: str, row_count: int) -> np.ndarray:
    """Return `arrays[name]` as text (row_count,), so that 7, 7.0 and '7' are the same label."""
    values = _get_column(arrays, name, row_count)
    if values.dtype.kind == "f":
        # Above this value, the dtype cannot represent every integer, so distinct labels may have been merged.
        max_exact_integer = 2 ** (np.finfo(values.dtype).nmant + 1)
        is_exact_integer = (np.abs(values) <= max_exact_integer) & (values == values.round())
        if len(invalid_rows := np.flatnonzero(~is_exact_integer)):
            raise ReidError(
                f"{name} holds {values[invalid_rows[0]]} in row {invalid_rows[0]}. Labels must be text, or "
                "integers that their dtype holds exactly."
            )
        values = values.astype(np.int64)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "surrogateescape")
    if values.dtype.kind not in "Uiub":
        raise ReidError(f"{name} is {values.dtype}. Labels must be text or integers.")
    return values if name == "paths" else np.strings.strip(values.astype(str))
