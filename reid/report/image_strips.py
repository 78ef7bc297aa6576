"""The report's rows of images: rankings, clusters and activation maps."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from torch import Tensor

from reid.data.pixels import decode_image
from reid.data.samplers import group_indices_by_label
from reid.data.store import ImageStore
from reid.evaluation.diagnostics import CLUSTERING
from reid.evaluation.ranking import FeatureSet, iter_similarity_rows, rank_matches
from reid.evaluation.scores import compute_average_precisions
from reid.models.network import Network
from reid.report.activation import compute_activation_maps
from reid.report.drawing import to_data_url
from reid.runtime.seeds import make_rng

TILE_SIZE = (128, 64)  # height, width
RANKING_STRIP_COUNT = 4
CLUSTER_STRIP_COUNT = 8
TILES_PER_STRIP = 11
HEATMAP_OPACITY = 0.6


@dataclass(frozen=True)
class Tile:
    """One image of a strip."""

    url: str
    name: str = ""
    kind: str = ""  # a CSS class of macros.html: query, true-match or false-match


@dataclass(frozen=True)
class Strip:
    """A captioned row of images."""

    caption: str
    tiles: list[Tile]


def make_ranking_strips(query: FeatureSet, gallery: FeatureSet, paths: list[str]) -> dict[str, list[Strip]]:
    """Return, by heading, the rankings with the highest and the lowest AP, with at most one per identity in each.

    `paths` lists the files of `query`, followed by those of `gallery`.
    """
    matches = rank_matches(query, gallery)
    scored_rows = np.unique(matches.query_indices)
    average_precisions = compute_average_precisions(matches)
    query_paths, gallery_paths = paths[: len(query.ids)], paths[len(query.ids) :]

    def make_strip(query_row: int, average_precision: float) -> Strip:
        similarities = next(iter_similarity_rows(query.features[[query_row]], gallery.features, "cosine"))
        ranking = np.argsort(-similarities, kind="stable")
        has_same_id = gallery.ids == query.ids[query_row]
        is_excluded = has_same_id & (gallery.get_exclusion_keys() == query.get_exclusion_keys()[query_row])
        query_tile = make_file_tile(query_paths[query_row], "query")
        gallery_tiles = [
            make_file_tile(gallery_paths[row], "true-match" if has_same_id[row] else "false-match")
            for row in ranking[~is_excluded[ranking]][: TILES_PER_STRIP - 1]
        ]
        return Strip(f"{query_tile.name}: AP {100 * average_precision:.0f}", [query_tile, *gallery_tiles])

    def make_strips(order: np.ndarray) -> list[Strip]:
        """Return the strips of the first identities in `order`, a permutation of the scored queries."""
        _, first_occurrences = np.unique(query.ids[scored_rows[order]], return_index=True)
        selected_indices = order[np.sort(first_occurrences)[:RANKING_STRIP_COUNT]]
        return [make_strip(scored_rows[index], average_precisions[index]) for index in selected_indices]

    ascending_order = np.argsort(average_precisions, kind="stable")
    return {"Best rankings": make_strips(ascending_order[::-1]), "Worst rankings": make_strips(ascending_order)}


def make_cluster_strips(features: Tensor, target: ImageStore) -> list[Strip]:
    """Return a strip for each of a random sample of the clusters in the `features` of `target`."""
    clusters = group_indices_by_label(CLUSTERING(features, target.cameras))
    camera_count = target.cameras.max() + 1
    strips = []
    for cluster_index in make_rng(0, "show").permutation(len(clusters))[:CLUSTER_STRIP_COUNT]:
        image_indices = clusters[cluster_index]
        caption = f"{len(image_indices)} images, {len(set(target.cameras[image_indices]))} of {camera_count} cameras"
        strips.append(Strip(caption, _make_batch_tiles(target.get_images(image_indices[:TILES_PER_STRIP]))))
    return strips


def make_activation_strips(networks: dict[str, Network], store: ImageStore) -> list[Strip]:
    """Return a strip of the first images of `store`, and one with the activation maps of each of `networks`."""
    images = store.get_images(np.arange(min(TILES_PER_STRIP, len(store))))
    strips = [Strip("Input", _make_batch_tiles(images))]
    for name, network in networks.items():
        activation_maps = compute_activation_maps(network, images).cpu().numpy()
        rgb_heatmaps = colormaps["inferno"](activation_maps)[..., :3]
        overlays = images.lerp(images.new_tensor(rgb_heatmaps).permute(0, 3, 1, 2), HEATMAP_OPACITY)
        strips.append(Strip(name, _make_batch_tiles(overlays)))
    return strips


def make_file_tile(path: str, kind: str) -> Tile:
    """Return a tile of the image file `path`, with the CSS class `kind`."""
    return Tile(_encode_jpeg_url(decode_image(path, TILE_SIZE)), Path(path).name, kind)


def _make_batch_tiles(images: Tensor) -> list[Tile]:
    """Return a tile for each of `images` (N, 3, H, W), whose values are in [0, 1]."""
    pixel_arrays = (255 * images).byte().permute(0, 2, 3, 1).cpu().numpy()
    return [Tile(_encode_jpeg_url(decode_image(pixels, TILE_SIZE))) for pixels in pixel_arrays]


def _encode_jpeg_url(pixels: np.ndarray) -> str:
    """Return uint8 `pixels` (H, W, 3) as the data URL of a JPEG."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=88)
    return to_data_url(buffer.getvalue(), "jpeg")
