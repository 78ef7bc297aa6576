"""A data set as it was read, before any pixel is decoded."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reid.data.crop_table import SPLITS, CropTable
from reid.utils.text import format_count


@dataclass(frozen=True)
class Dataset:
    """Every image at `location` is either a row of `crops` or listed in `skipped`."""

    location: Path
    crops: CropTable
    skipped: dict[str, list[str]] = field(default_factory=dict)  # paths by the reason for skipping them
    interpretation: list[str] = field(default_factory=list)  # phrases that describe the source of the labels
    warnings: list[str] = field(default_factory=list)

    def describe(self) -> str:
        """Return a one-line description of the split sizes, the source of the labels and the skipped images."""
        size_description = format_count(len(self.crops), "image")
        split_sizes = {name: size for name in SPLITS if (size := np.count_nonzero(self.crops.splits == name))}
        if split_sizes.keys() - {"train"}:
            size_description += f" ({', '.join(f'{size} {name}' for name, size in split_sizes.items())})"
        skip_descriptions = [f"{len(paths)} left out: {reason}" for reason, paths in self.skipped.items()]
        return "; ".join([size_description, *self.interpretation, *skip_descriptions])
