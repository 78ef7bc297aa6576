"""Embedding a set of images, and fitting BatchNorm's statistics to one."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.data.images import decode_blocks
from reid.data.pixels import ImageInput
from reid.data.store import ImageStore, get_inference_batch_size, to_images
from reid.models.network import Network
from reid.runtime import distributed
from reid.runtime.device import disable_tf32
from reid.utils.errors import ReidError
from reid.utils.process_group import get_world_size

MAX_FEATURE_MAGNITUDE = 1e12  # not far past this, a squared norm overflows float32


@torch.no_grad()
def embed_batches(
    network: Network, batches: Iterable[Tensor], *, projected: bool = False, normalize: bool = True
) -> Tensor:
    """Return the features (N, D) of `batches` of images. Leaves `network` in evaluation mode."""
    fused_network = network.eval().fuse_for_inference()
    head = fused_network.projection if projected else nn.Identity()
    with disable_tf32(network.device):
        features = torch.cat([head(fused_network(images)) for images in batches])
    if not torch.linalg.vector_norm(features, torch.inf) < MAX_FEATURE_MAGNITUDE:
        raise ReidError(
            "The model's features became NaN or infinite, or nearly overflow, so its training has diverged. "
            "Lower train.rate or adapt.rate, in a new --out directory."
        )
    return F.normalize(features, out=features) if normalize else features


def embed_store(network: Network, store: ImageStore, *, projected: bool = False) -> Tensor:
    """Return unit features (N, D) for all of `store`. Each rank embeds one shard, and all ranks gather the result."""
    indices = np.arange(len(store))
    return _embed_sharded(
        len(store), lambda shard: embed_batches(network, store.iter_batches(indices[shard]), projected=projected)
    )


def embed_images(network: Network, images: Sequence[ImageInput], *, normalize: bool = True) -> Tensor:
    """Return features (N, D) for image files, Pillow images or arrays, decoded a block at a time on this rank."""
    blocks = map(torch.from_numpy, decode_blocks(images, network.architecture.size, "Embedding"))
    batches = (pixels for block in blocks for pixels in block.split(get_inference_batch_size(network.device)))
    return embed_batches(network, (to_images(pixels, network.device) for pixels in batches), normalize=normalize)


def embed_files(network: Network, paths: Sequence[ImageInput], *, normalize: bool = True) -> Tensor:
    """Return features (N, D) for `paths`. Each rank embeds one shard, and all ranks gather the result."""
    return _embed_sharded(len(paths), lambda shard: embed_images(network, paths[shard], normalize=normalize))


def _embed_sharded(image_count: int, embed_shard: Callable[[slice], Tensor]) -> Tensor:
    if image_count < get_world_size():
        return embed_shard(slice(None))
    return distributed.gather_shards(embed_shard(distributed.get_shard_slice(image_count)), image_count)


def recompute_norm_statistics(network: Network, batches: Iterable[Tensor]) -> None:
    """Replace every BatchNorm layer's statistics by their mean over `batches` (AdaBN, Li et al. 2016)."""
    torch.optim.swa_utils.update_bn(batches, nn.Sequential(network, network.projection))
