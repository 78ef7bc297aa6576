"""Write a manifest for one of the benchmark subsets that docs/results.md uses."""

import argparse
from pathlib import Path

import numpy as np

from reid.data.manifest_writer import write_manifest
from reid.data.readers import read_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a directory in the Market-1501 layout")
    parser.add_argument("out", type=Path, help="a new CSV file")
    parser.add_argument("--quarter", action="store_true", help="keep only the identities of market-quarter")
    parser.add_argument("--other-queries", action="store_true", help="drop the queries of market-quarter")
    parser.add_argument("--hide-cameras", action="store_true", help="blank the cameras of the train split")
    arguments = parser.parse_args()

    crops = read_dataset(arguments.data).crops
    is_in_quarter = np.array([int(identity or 0) % 4 == 1 for identity in crops.ids])
    is_kept = is_in_quarter if arguments.quarter else np.ones(len(crops), dtype=bool)
    if arguments.other_queries:
        is_kept = is_kept & ~(is_in_quarter & (crops.splits == "query"))
    if arguments.hide_cameras:
        crops = crops.with_columns(cameras=np.where(crops.splits == "train", "", crops.cameras))
    write_manifest(crops[is_kept], arguments.out)


if __name__ == "__main__":
    main()
