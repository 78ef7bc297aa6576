"""The reader for directories whose structure is given explicitly by a layout, a pattern or both."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from reid.data.readers.builder import DatasetBuilder, Row
from reid.data.readers.listing import ImageFile
from reid.data.readers.market import parse_file_names
from reid.data.readers.split_directories import find_split_directories
from reid.data.readers.synonyms import FIELD_SYNONYMS, normalize_field_name
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.text import format_count

FIELD_PLURALS = {"id": "identities", "camera": "cameras", "track": "tracks", "time": "times", "split": "splits"}
IGNORED_LEVEL = "-"

type Labels = dict[str, str]  # by field name


def read_explicit_structure(builder: DatasetBuilder, files: Sequence[ImageFile], layout: str, pattern: str) -> None:
    """Add `files` to `builder`, with the labels that `layout` and `pattern` give. An empty string is unset."""
    levels, regex = _parse_layout(layout), _compile_pattern(pattern)
    pattern_fields = [name for name in regex.groupindex if name in FIELD_PLURALS]
    if repeated_fields := [name for name in pattern_fields if name in levels]:
        raise ReidError(f"Both --layout and --pattern give '{repeated_fields[0]}'. Remove it from one of them.")
    if levels:
        files = _select_files_at_depth(builder, files, levels)
    matches = {file: match for file in files if (match := regex.search(file.relative_path))}
    unmatched_files = [file for file in files if file not in matches]
    builder.skip_files(unmatched_files, "no match for the pattern", "Widen the pattern or rename them")
    labels_by_file = {}
    for file, match in matches.items():
        layout_labels = dict(zip(levels, file.directories, strict=False))
        pattern_labels = {name: match[name] or "" for name in pattern_fields}
        labels_by_file[file] = layout_labels | pattern_labels

    if levels:
        _describe_levels(builder, list(labels_by_file), levels)
        if "camera" not in (*levels, *pattern_fields):
            _add_cameras_from_file_names(builder, labels_by_file)
    elif "split" not in pattern_fields:
        labels_by_file = _add_splits_from_directories(builder, labels_by_file, matches, pattern_fields)
    for name in pattern_fields:
        values = sorted({file_labels[name] for file_labels in labels_by_file.values()} - {""})
        count_text = format_count(len(values), "identity" if name == "id" else name, FIELD_PLURALS[name])
        builder.interpretation.append(f"{count_text} from the pattern: {format_truncated_list(values, 5) or 'none'}")
    for file, file_labels in labels_by_file.items():
        values = [file_labels.get(name, "") for name in ("split", "id", "camera", "track", "time")]
        builder.rows.append(Row(file.path, *values))  # type: ignore[arg-type]
    if "track" in levels:
        _check_tracks_are_unique(builder, labels_by_file, levels.index("track"))


def _parse_layout(layout: str) -> list[str]:
    """Return the field of each directory level in `layout`. Raise ReidError for an unknown or repeated field."""
    levels = [level.strip().lower() for level in re.split(r"[/\\]", layout.strip().strip("/\\"))] if layout else []
    for level in levels:
        if level != IGNORED_LEVEL and level not in FIELD_PLURALS:
            raise ReidError(
                f"The layout '{layout}' has the unknown level '{level}'. Name each directory level id, camera, track, "
                "time, split or - (ignored), as in camera/track."
            )
        if level != IGNORED_LEVEL and levels.count(level) > 1:
            raise ReidError(f"The layout '{layout}' names '{level}' twice. To join two levels, use --pattern.")
    return levels


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Return `pattern` compiled. Raise ReidError if it is invalid, or if its named groups are not fields."""
    try:
        regex = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ReidError(f"The pattern '{pattern}' is not a regular expression: {error}.") from None
    for name in regex.groupindex:
        if name not in FIELD_PLURALS and f"(?P={name})" not in pattern:  # a group may serve a backreference
            synonym = FIELD_SYNONYMS.get(normalize_field_name(name))
            advice = f"Name it '{synonym}'." if synonym in FIELD_PLURALS else "Rename it, or write it as (?:...)."
            raise ReidError(f"The pattern's group '{name}' is not id, camera, track, time or split. {advice}")
    if pattern and not regex.groupindex.keys() & FIELD_PLURALS.keys():
        raise ReidError(
            "The pattern needs a group named id, camera, track, time or split, as in '(?P<id>\\d+)_c(?P<camera>\\d+)'."
        )
    return regex


def _select_files_at_depth(builder: DatasetBuilder, files: Sequence[ImageFile], levels: list[str]) -> list[ImageFile]:
    """Return the `files` that have one directory per entry of `levels`, and record the others as skipped."""
    selected_files = [file for file in files if len(file.directories) == len(levels)]
    if files and not selected_files:
        common_depth = Counter(len(file.directories) for file in files).most_common(1)[0][0]
        example_path = next(file.relative_path for file in files if len(file.directories) == common_depth)
        raise ReidError(
            f"The layout '{'/'.join(levels)}' names {format_count(len(levels), 'directory level')}, but the images in "
            f"{builder.location} have {common_depth}, as in {example_path}. Name every level; "
            "write - for one to ignore."
        )
    other_files = [file for file in files if len(file.directories) != len(levels)]
    builder.skip_files(other_files, "not at the layout's depth", "Move them, or use --pattern")
    return selected_files


def _describe_levels(builder: DatasetBuilder, files: list[ImageFile], levels: list[str]) -> None:
    """Record in `builder` the directory names of `files` at each of `levels` that is not ignored."""
    for depth, level in enumerate(levels):
        if level != IGNORED_LEVEL:
            builder.describe_directories((file.directories[depth] for file in files), FIELD_PLURALS[level])


def _add_cameras_from_file_names(builder: DatasetBuilder, labels_by_file: dict[ImageFile, Labels]) -> None:
    """Set the camera in `labels_by_file` from Market-1501-style file names, if every file has one."""
    _, cameras = parse_file_names(list(labels_by_file))
    if cameras and all(cameras):
        builder.interpretation.append("cameras from the file names")
        for file_labels, camera in zip(labels_by_file.values(), cameras, strict=True):
            file_labels["camera"] = camera


def _add_splits_from_directories(
    builder: DatasetBuilder,
    labels_by_file: dict[ImageFile, Labels],
    matches: dict[ImageFile, re.Match[str]],
    fields: list[str],
) -> dict[ImageFile, Labels]:
    """Return `labels_by_file` with splits from the split directories, and without the files outside them.

    It is returned unchanged if there are no split directories, or if one of the pattern's `fields` captures part of
    such a directory's name.
    """
    if not (split_directories := find_split_directories(builder.location, list(labels_by_file))):
        return labels_by_file
    name_start = sum(len(directory) + 1 for directory in split_directories.root)
    for file, match in matches.items():
        if name := split_directories.get_name(file):
            name_end = name_start + len(name)
            group_overlaps_name = any(start < name_end and end > name_start for start, end in map(match.span, fields))
            if group_overlaps_name:
                return labels_by_file
    groups = split_directories.group_files(builder, list(labels_by_file))
    return {file: labels_by_file[file] | {"split": name} for name, files in groups.items() for file in files}


def _check_tracks_are_unique(
    builder: DatasetBuilder, labels_by_file: dict[ImageFile, Labels], track_depth: int
) -> None:
    """Add a warning to `builder` if different directories at `track_depth` give the same camera and track."""
    directories_by_track = defaultdict(set)
    for file, file_labels in labels_by_file.items():
        directory = "/".join(file.directories[: track_depth + 1])
        directories_by_track[file_labels.get("camera", ""), file_labels["track"]].add(directory)
    if merged_directories := sorted(sorted(names) for names in directories_by_track.values() if len(names) > 1):
        builder.warnings.append(
            f"{format_count(len(merged_directories), 'track name')} repeated within a camera, so that these "
            f"directories count as one track: {format_truncated_list(merged_directories[0], 3)}. "
            "Make track names unique within each camera."
        )
