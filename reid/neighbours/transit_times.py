"""What the time between two tracks says about their identity, learned for each camera pair from appearance links.

A gap is converted to its quantile among random pairs of tracks from the two cameras. Unrelated tracks then have
uniform quantiles, whatever the clocks' offsets and the recording hours, and the density of the linked tracks'
quantiles is the likelihood ratio. If the times carry no information, that density is uniform too.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from reid.data.samplers import group_indices_by_label
from reid.runtime.seeds import make_rng

TIME_WEIGHT = 0.05  # the score, in cosine similarity, of one unit of the log likelihood ratio
MIN_IDENTITY_COUNT = 5  # that link a camera pair
MAX_TRACKS_PER_IDENTITY = 16
RANDOM_PAIR_COUNT, KNOT_COUNT, BIN_COUNT = 8192, 65, 4096
WINDOW_RADII = np.array([1024, 256, 64, 16, 4, 1])  # in bins
UNIFORM_PRIOR_COUNT = 3
EM_ITERATION_COUNT = 30

type CameraPair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class GapModel:
    """The log likelihood ratio of the gap between two tracks of one camera pair."""

    knots: np.ndarray  # (KNOT_COUNT,): evenly spaced quantiles of the gaps of random pairs
    log_ratios: np.ndarray  # (BIN_COUNT,)


def fit_gap_models(cameras: np.ndarray, times: np.ndarray, identities: np.ndarray) -> dict[CameraPair, GapModel]:
    """Return a model for each ordered pair of `cameras` (T,) that enough of `identities` (T,) link."""
    rng = make_rng(0, "transit times")
    first_rows, second_rows = _list_linked_pairs(cameras, times, identities, rng)
    camera_count = int(cameras.max()) + 1
    times_by_camera = [times[(cameras == camera) & ~np.isnan(times)] for camera in range(camera_count)]
    pair_keys, pair_labels = np.unique(cameras[first_rows] * camera_count + cameras[second_rows], return_inverse=True)
    models = {}
    for key, links in zip(pair_keys, group_indices_by_label(pair_labels), strict=True):
        first_camera, second_camera = divmod(int(key), camera_count)
        link_identities = np.unique(identities[first_rows[links]], return_inverse=True)[1]
        if link_identities.max() + 1 >= MIN_IDENTITY_COUNT:
            first_times, second_times = (
                rng.choice(times_by_camera[camera], RANDOM_PAIR_COUNT) for camera in (first_camera, second_camera)
            )
            is_one_camera = first_camera == second_camera
            models[first_camera, second_camera] = _fit_gap_model(
                _compute_gaps(times[first_rows[links]], times[second_rows[links]], is_one_camera),
                link_identities,
                _compute_gaps(first_times, second_times, is_one_camera),
            )
    return models


def compute_time_scores(models: dict[CameraPair, GapModel], cameras: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the weighted log likelihood ratios (T, T) of all pairs. A pair without `times` (T,) or a model has 0."""
    indices_by_camera = {
        camera: np.flatnonzero((cameras == camera) & ~np.isnan(times)) for camera in np.unique(cameras).tolist()
    }
    log_ratios = np.zeros((len(times), len(times)), dtype=np.float32)
    for first_camera, second_camera in combinations_with_replacement(indices_by_camera, 2):
        if model := models.get((first_camera, second_camera)):
            first, second = indices_by_camera[first_camera], indices_by_camera[second_camera]
            gaps = _compute_gaps(times[first, None], times[second], first_camera == second_camera)
            values = model.log_ratios[_find_bins(gaps, model.knots)]
            log_ratios[np.ix_(first, second)], log_ratios[np.ix_(second, first)] = values, values.T
    return TIME_WEIGHT * log_ratios


def _list_linked_pairs(
    cameras: np.ndarray, times: np.ndarray, identities: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the rows (2, P) of pairs of timed tracks with one identity. The first has the lower camera index."""
    has_time = ~np.isnan(times)
    pairs = [np.empty((2, 0), dtype=np.int64)]
    for rows in group_indices_by_label(identities):
        if len(rows := rows[has_time[rows]]) > 1:
            sampled_rows = np.sort(rng.permutation(rows)[:MAX_TRACKS_PER_IDENTITY])
            sampled_rows = sampled_rows[np.argsort(cameras[sampled_rows], kind="stable")]
            pairs.append(sampled_rows[np.stack(np.triu_indices(len(sampled_rows), 1))])
    return np.concatenate(pairs, axis=1)


def _compute_gaps(first_times: np.ndarray, second_times: np.ndarray, is_one_camera: bool) -> np.ndarray:
    gaps = second_times - first_times
    return np.abs(gaps) if is_one_camera else gaps


def _find_bins(gaps: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.interp(gaps, knots, np.linspace(0, BIN_COUNT - 1, KNOT_COUNT)).round().astype(np.int64)


def _fit_gap_model(gaps: np.ndarray, identities: np.ndarray, random_gaps: np.ndarray) -> GapModel:
    """Return a mixture of the uniform density and of window estimates of the density of `gaps` (P,).

    Each of `identities` (P,), which run from 0, has a total weight of 1. The mixture's weights maximise the
    likelihood of each identity's gaps under the estimates from all other identities.
    """
    knots = np.quantile(random_gaps, np.linspace(0, 1, KNOT_COUNT))
    bins, all_bins = _find_bins(gaps, knots), np.arange(BIN_COUNT)
    weights, identity_count = 1 / np.bincount(identities)[identities], identities.max() + 1

    # The fraction of random pairs in a window follows from its size, unless repeated times put more in one bin.
    window_sizes = sum_in_windows(all_bins, np.ones(BIN_COUNT), all_bins)
    random_counts = sum_in_windows(_find_bins(random_gaps, knots), np.ones(len(random_gaps)), all_bins)
    random_fractions = np.maximum(window_sizes / BIN_COUNT, random_counts / len(random_gaps))
    window_weights = sum_in_windows(bins, weights, all_bins)

    # The offset keeps a window from reaching the bins of another identity.
    offset_bins = bins + identities * 2 * BIN_COUNT
    other_weights = (window_weights[bins] - sum_in_windows(offset_bins, weights, offset_bins)).clip(min=0)
    mixture_weights = _fit_mixture_weights(other_weights / (identity_count - 1) / random_fractions[bins], weights)
    ratios = mixture_weights[0] + (window_weights / identity_count / random_fractions) @ mixture_weights[1:]
    return GapModel(knots, np.log(ratios).astype(np.float32))


def sum_in_windows(positions: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the sums (C, W) of the `weights` whose `positions` lie within each of WINDOW_RADII of `centres` (C,)."""
    order = np.argsort(positions)
    sorted_positions, cumulative_weights = positions[order], np.cumulative_sum(weights[order], include_initial=True)
    starts = np.searchsorted(sorted_positions, centres[:, None] - WINDOW_RADII, side="left")
    ends = np.searchsorted(sorted_positions, centres[:, None] + WINDOW_RADII, side="right")
    return cumulative_weights[ends] - cumulative_weights[starts]


def _fit_mixture_weights(densities: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Return the weights (1 + W,) of the uniform density and of the columns of `densities` (P, W), fitted by EM."""
    densities = np.column_stack([np.ones(len(densities)), densities])
    mixture_weights = np.ones(densities.shape[1])
    for _ in range(EM_ITERATION_COUNT):
        counts = mixture_weights * ((sample_weights / (densities @ mixture_weights)) @ densities)
        counts[0] += UNIFORM_PRIOR_COUNT
        mixture_weights = counts / counts.sum()
    return mixture_weights
