"""Score the output of `reid link` against identity labels.

    python tools/score_links.py LABELS.csv LINKS.csv

LABELS.csv has the columns camera, track and id, with a row per crop or per track. A track belongs to the identity
that has most of its rows. A link is a pair of tracks from two cameras with one id.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

HIGH_CONFIDENCE = 0.9


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def count_pairs(tracks: Iterable[dict[str, str]], *columns: str) -> int:
    """Return the number of pairs of `tracks` from two cameras that agree in `columns`."""
    tracks = list(tracks)

    def count_equal_pairs(*names: str) -> int:
        counts = Counter(tuple(track[name] for name in names) for track in tracks)
        return sum(count * (count - 1) // 2 for count in counts.values())

    return count_equal_pairs(*columns) - count_equal_pairs(*columns, "camera")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("links", type=Path)
    arguments = parser.parse_args()
    id_counts = defaultdict(Counter)
    for row in read_rows(arguments.labels):
        id_counts[row["camera"], row["track"]][row["id"]] += 1
    tracks = [
        row | {"true_id": id_counts[row["camera"], row["track"]].most_common(1)[0][0]}
        for row in read_rows(arguments.links)
    ]
    correct_count = count_pairs(tracks, "id", "true_id")
    link_count, true_count = count_pairs(tracks, "id"), count_pairs(tracks, "true_id")
    print(
        f"F1 {2 * correct_count / max(link_count + true_count, 1):.3f}, "
        f"precision {correct_count / max(link_count, 1):.3f}, recall {correct_count / max(true_count, 1):.3f}"
    )
    confident_tracks = [track for track in tracks if float(track["confidence"]) > HIGH_CONFIDENCE]
    print(
        f"Links whose two tracks have a confidence above {HIGH_CONFIDENCE}: "
        f"{count_pairs(confident_tracks, 'id', 'true_id')} of {count_pairs(confident_tracks, 'id')} correct"
    )


if __name__ == "__main__":
    main()
