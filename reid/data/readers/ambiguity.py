"""The error for a directory tree that has more than one plausible interpretation."""

from collections.abc import Sequence
from pathlib import Path

from reid.data.readers.builder import SPLIT_ALIASES
from reid.data.readers.listing import ImageFile
from reid.utils.errors import ReidError

# The candidate fields for the outermost and the innermost directory level whose names vary.
TWO_LEVEL_FIELDS = (("camera", "track"), ("camera", "id"), ("id", "camera"), ("-", "id"), ("id", "-"), ("-", "-"))
ONE_LEVEL_FIELDS = ("camera", "id", "track", "-")


def make_ambiguity_error(location: Path, files: Sequence[ImageFile], cause: str, *other_options: str) -> ReidError:
    """Return an error that states `cause` and lists each plausible `--layout`, followed by `other_options`.

    Each layout is shown with the labels that it gives to one of `files`.
    """
    example_file = max(files, key=lambda file: len(file.directories))
    lines = []
    deepest_files = [file for file in files if len(file.directories) == len(example_file.directories)]
    for levels in _propose_layouts(deepest_files):
        labels = [
            f"{level} {name}" for level, name in zip(levels, example_file.directories, strict=True) if level != "-"
        ]
        lines.append(f"  --layout {'/'.join(levels):<20} {', '.join(labels) or 'no labels from the directories'}")
    return ReidError(
        f"{location} can be read in several ways: {cause}",
        f"State its layout (for a source beside a target, with --source-layout). For {example_file.relative_path}:",
        *lines,
        *(f"  {option}" for option in other_options),
    )


def _propose_layouts(files: Sequence[ImageFile]) -> list[list[str]]:
    """Return the plausible layouts, each with one field per directory level, for `files` of equal depth."""
    names_by_depth = [set(names) for names in zip(*{file.directories for file in files}, strict=True)]
    depths = range(len(names_by_depth))
    split_depth = next(
        (depth for depth in depths if all(name.lower() in SPLIT_ALIASES for name in names_by_depth[depth])), None
    )
    label_depths = [depth for depth in depths if depth != split_depth]

    # Each candidate maps depths to fields.
    candidates: list[dict[int, str]]
    if not label_depths:
        # The only level has split names. Propose it as the split first, and then as each label.
        candidates = [{}, *({depths[0]: field} for field in ONE_LEVEL_FIELDS)]
    elif len(label_depths) == 1:
        candidates = [{label_depths[0]: field} for field in ONE_LEVEL_FIELDS]
    else:
        varying_depths = [depth for depth in label_depths if len(names_by_depth[depth]) > 1]
        inner_depth = max([label_depths[1], *varying_depths])
        outer_depth = next((depth for depth in varying_depths if depth < inner_depth), label_depths[0])
        candidates = [
            {outer_depth: outer_field, inner_depth: inner_field} for outer_field, inner_field in TWO_LEVEL_FIELDS
        ]
        if outer_depth not in varying_depths:
            candidates.insert(1, {inner_depth: "camera"})

    default_fields = {depth: "split" if depth == split_depth else "-" for depth in depths}
    return [list((default_fields | candidate).values()) for candidate in candidates]
