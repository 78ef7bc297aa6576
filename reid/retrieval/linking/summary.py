"""Counts of people, by camera and between cameras."""

from typing import TypedDict

import numpy as np
from scipy import sparse

from reid.data.samplers import group_indices_by_label
from reid.retrieval.linking.linker import Links
from reid.retrieval.linking.tracks import TrackTable

HIGH_CONFIDENCE = 0.9


class CameraCounts(TypedDict):
    tracks: int
    people: int
    people_in_other_cameras: int


class Flow(TypedDict):
    """The people who went from camera `source` to `destination`. Without times, those who were in both."""

    source: str
    destination: str
    people: int
    median_seconds: float | None  # from the end of one track to the start of the next


class LinkSummary(TypedDict):
    tracks: int
    people: int
    people_in_several_cameras: int
    linked_tracks: int  # that share their identity with another
    confident_tracks: int  # linked, with a confidence above HIGH_CONFIDENCE
    threshold: float
    uses_times: bool
    cameras: dict[str, CameraCounts]
    flows: list[Flow]  # largest first


def summarize_links(tracks: TrackTable, links: Links) -> LinkSummary:
    """Return the counts of `tracks` and of their identities in `links`."""
    identities, cameras = np.unique([links.identities, tracks.cameras], axis=1)  # each identity's distinct cameras
    is_in_several_cameras = np.bincount(identities) > 1
    is_linked = links.get_linked_mask()
    camera_counts = {
        name: CameraCounts(
            tracks=int((tracks.cameras == camera).sum()),
            people=int((cameras == camera).sum()),
            people_in_other_cameras=int(is_in_several_cameras[identities[cameras == camera]].sum()),
        )
        for camera, name in enumerate(tracks.camera_names)
    }
    has_times = not np.isnan(tracks.starts).all()
    flows = _count_transitions(tracks, links) if has_times else _count_shared_people(tracks, identities, cameras)
    return LinkSummary(
        tracks=len(tracks),
        people=len(is_in_several_cameras),
        people_in_several_cameras=int(is_in_several_cameras.sum()),
        linked_tracks=int(is_linked.sum()),
        confident_tracks=int((links.confidences[is_linked] > HIGH_CONFIDENCE).sum()),
        threshold=links.threshold,
        uses_times=links.uses_times,
        cameras=camera_counts,
        flows=sorted(flows, key=lambda flow: -flow["people"]),
    )


def _count_transitions(tracks: TrackTable, links: Links) -> list[Flow]:
    """Return the flows between the cameras of each identity's consecutive tracks."""
    order = np.lexsort((tracks.starts, links.identities))
    order = order[~np.isnan(tracks.starts[order])]
    earlier, later = order[:-1], order[1:]
    is_transition = links.identities[earlier] == links.identities[later]
    is_transition &= tracks.cameras[earlier] != tracks.cameras[later]
    earlier, later = earlier[is_transition], later[is_transition]
    return [
        Flow(
            source=tracks.camera_names[tracks.cameras[earlier[rows[0]]]],
            destination=tracks.camera_names[tracks.cameras[later[rows[0]]]],
            people=len(np.unique(links.identities[earlier[rows]])),
            median_seconds=round(float(np.median(tracks.starts[later[rows]] - tracks.ends[earlier[rows]])), 1),
        )
        for rows in group_indices_by_label(tracks.cameras[earlier] * len(tracks.camera_names) + tracks.cameras[later])
    ]


def _count_shared_people(tracks: TrackTable, identities: np.ndarray, cameras: np.ndarray) -> list[Flow]:
    """Return a flow for each unordered pair of cameras, given the distinct pairs of `identities` and `cameras`."""
    incidence = sparse.csr_array((np.ones(len(identities), dtype=np.int64), (identities, cameras)))
    shared_counts = sparse.triu(incidence.T @ incidence, k=1).todok()
    return [
        Flow(
            source=tracks.camera_names[first],
            destination=tracks.camera_names[second],
            people=int(count),
            median_seconds=None,
        )
        for (first, second), count in sorted(shared_counts.items())
    ]
