"""An ordering of the training images that leaks no identity information."""

from dataclasses import dataclass

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.images import add_content_hashes
from reid.data.labels import encode_labels
from reid.utils.files import compute_digest


@dataclass(frozen=True)
class OrderedCrops:
    """Crops sorted by content hash. `fingerprint` covers their content, cameras and labels."""

    table: CropTable
    camera_names: list[str]
    cameras: np.ndarray  # indices into `camera_names`
    labels: np.ndarray  # identity codes; all 0 if ordered with `labelled=False`
    fingerprint: str

    def encode_tracks(self) -> np.ndarray:
        """Return a track index (N,) for each crop, unique across cameras. A crop without a track has one of its own."""
        rows = enumerate(zip(self.table.cameras, self.table.tracks, strict=True))
        return encode_labels((camera, track) if track else row for row, (camera, track) in rows)

    def fingerprint_tracks(self) -> str:
        """Return a digest of the tracks and the times."""
        return compute_digest(self.encode_tracks().tobytes() + self.table.times.tobytes())


def order_by_content(crops: CropTable, *, labelled: bool) -> OrderedCrops:
    """Return `crops` sorted by content hash, with their identities cleared unless `labelled`.

    Sorting by path would leak identities, since file names contain them.
    """
    crops = add_content_hashes(crops if labelled else crops.with_columns(ids=""))
    sort_keys = list(zip(crops.hashes, crops.cameras, crops.ids, crops.paths, strict=True))
    crops = crops[sorted(range(len(crops)), key=sort_keys.__getitem__)]
    cameras, labels = encode_labels(crops.cameras), encode_labels(crops.ids)
    digest = compute_digest(bytes.fromhex("".join(crops.hashes)) + cameras.tobytes() + labels.tobytes())
    camera_names = list(dict.fromkeys(crops.cameras))
    return OrderedCrops(crops, camera_names, cameras, labels, fingerprint=f"{len(crops)} images, {digest}")
