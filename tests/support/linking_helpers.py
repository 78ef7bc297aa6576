"""Simulated tracks with known identities, and the score of their links."""

from itertools import combinations

import numpy as np

from reid.data.crop_table import CropTable
from reid.retrieval.linking.tracks import TrackTable

CAMERA_COUNT, FEATURE_DIM, TRANSIT_SECONDS = 3, 64, 40


def simulate_crops(rng, person_count=40, singleton_count=0, noise=0.5):
    """Return one crop for each track, and their features. `ids` has the true identities.

    Each person passes every camera in order, and each singleton passes one.
    """
    singletons = person_count + np.arange(singleton_count)
    identities = np.concatenate([np.arange(person_count).repeat(CAMERA_COUNT), singletons])
    cameras = np.arange(len(identities)) % CAMERA_COUNT
    identity_count = person_count + singleton_count
    features = rng.normal(size=(identity_count, FEATURE_DIM))[identities]
    features += 0.5 * rng.normal(size=(CAMERA_COUNT, FEATURE_DIM))[cameras] + noise * rng.normal(size=features.shape)
    times = rng.uniform(0, 10_000, identity_count)[identities] + TRANSIT_SECONDS * cameras
    crops = CropTable.from_columns(
        [f"/missing/{row}.jpg" for row in range(len(identities))],
        ids=list(map(str, identities)),
        cameras=list(map(str, cameras)),
        tracks=list(map(str, range(len(identities)))),
        times=times + rng.normal(0, 2, len(identities)),
    )
    return crops, features.astype(np.float32)


def make_tracks(crops, features):
    tracks = TrackTable.from_crops(crops)
    return tracks, tracks.sum_features([(slice(None), features)])


def compute_pair_f1(true_ids, predicted_ids):
    true_pairs, predicted_pairs = (
        {(first, second) for first, second in combinations(range(len(ids)), 2) if ids[first] == ids[second]}
        for ids in (list(true_ids), list(predicted_ids))
    )
    return 2 * len(true_pairs & predicted_pairs) / (len(true_pairs) + len(predicted_pairs))
