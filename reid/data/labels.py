"""Identity, camera and track labels: their encoding, and spellings that would corrupt a score."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from reid.data.crop_table import CropTable
from reid.utils.errors import format_truncated_list, format_value

MAX_LABEL_LENGTH = 256
MISSING_VALUE_MARKERS = frozenset(["nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None"])
ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[eE]\+\d+")
CAMERA_PREFIX = re.compile(r"^(camera|cam|c)(?=\d)")
SEPARATOR_BEFORE_NUMBER = re.compile(r"(?<=[^\W\d_])[ _-](?=\d)")
LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
ZERO_FRACTION = re.compile(r"^(-?\d+)[.,]0+$")


def encode_labels(labels: Iterable[Hashable]) -> np.ndarray:
    """Return int64 codes (N,) for `labels`, from 0 in order of first appearance, so that spelling has no effect."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels], dtype=np.int64)


def canonicalize_label(label: str, kind: str) -> str:
    """Return a key that is equal for probable spelling variants of `label`, such as `007` and `7.0`.

    If `kind` is "camera", a prefix is dropped too, so that `Cam_1` and `1` have the same key.
    """
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    key = ZERO_FRACTION.sub(r"\1", key)
    key = SEPARATOR_BEFORE_NUMBER.sub("", key)
    key = LEADING_ZEROS.sub("", key)
    return CAMERA_PREFIX.sub("", key) if kind == "camera" else key


def find_label_errors(crops: CropTable) -> list[str]:
    """Return one error message for each type of label in `crops` that cannot be compared reliably."""
    errors = []
    label_columns = {"identity": crops.ids, "camera": crops.cameras, "track": crops.tracks}
    for kind, column in label_columns.items():
        labels = set(column) - {""}
        if overlong_labels := [format_value(label) for label in labels if len(label) > MAX_LABEL_LENGTH]:
            errors.append(
                f"The {kind} label {overlong_labels[0]} is longer than {MAX_LABEL_LENGTH} characters, the limit."
            )
            continue
        if markers := sorted(labels & MISSING_VALUE_MARKERS):
            errors.append(
                f"The {kind} label {format_truncated_list(markers)} looks like a missing value, and would count as one "
                f"{kind}. Leave unknown labels blank."
            )
        if rounded_labels := sorted(filter(ROUNDED_NUMBER.fullmatch, labels)):
            errors.append(
                f"The {kind} labels {format_truncated_list(rounded_labels, 3)} look like numbers that a "
                "spreadsheet has rounded. Save the column as text."
            )
        # Track labels are compared within a camera, and all others across the data set.
        scopes = crops.cameras if kind == "track" else np.full(len(crops), "", dtype=object)
        if spelling_variants := _find_spelling_variants(set(zip(scopes, column, strict=True)), kind):
            errors.append(
                f"These {kind} labels differ only in spelling (letter case, zeros or separators): "
                f"{format_truncated_list(spelling_variants)}. Spell them identically if they are the same {kind}, "
                "or make them distinct if not."
            )
    return errors


def _find_spelling_variants(scoped_labels: set[tuple[str, str]], kind: str) -> list[str]:
    """Return the labels that have the same canonical key as another in their scope, given (scope, label) pairs."""
    spellings_by_key = defaultdict(list)
    for scope, label in scoped_labels:
        if label:
            spellings_by_key[scope, canonicalize_label(label, kind)].append(label)
    groups = sorted(sorted(spellings) for spellings in spellings_by_key.values() if len(spellings) > 1)
    return [label for spellings in groups for label in spellings]
