"""The method `camera_aware`: the three invariances, robust to neighbours that have only their camera in common."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import get_ema_multi_avg_fn

from reid.data.samplers import sample_pk_batches, sample_shuffled_batches
from reid.losses.invariance import masked_cross_entropy, proxy_loss
from reid.losses.masking import masked_mean
from reid.losses.memory import MemoryBank
from reid.methods.adaptation import Adaptation, AdaptationSetup, Invariances, adapt_norm_statistics
from reid.models.embedding import embed_store
from reid.models.network import Network
from reid.neighbours.clusters import OUTLIER, describe_clusters, label_outliers_as_singletons
from reid.neighbours.pseudo_labels import PseudoLabeller
from reid.runtime.device import to_device
from reid.training.method import Batch, Round

INSTANCES_PER_PROXY_IMAGE = 1.2  # at most, on average
PADDING_LABEL = -2  # the cluster and camera of an unused proxy slot; no image has it


class CameraAware(Adaptation):
    """Clusters are the neighbourhoods, and each (cluster, camera) has a proxy in a second memory bank.

    A mean teacher (Tarvainen and Valpola 2017) embeds the target for each round, and is the model that is saved. It
    averages over the fraction `ema_span` of all steps.
    """

    pseudo_labels: Tensor  # (images,) the cluster of each image; each outlier is a singleton
    proxy_labels: Tensor  # (images,) the proxy of each image
    proxy_clusters: Tensor  # (proxy slots,)
    proxy_cameras: Tensor  # (proxy slots,)

    def __init__(
        self,
        setup: AdaptationSetup,
        invariances: Invariances,
        pseudo_labeller: PseudoLabeller,
        *,
        instance_count: int,
        momentum: float,
        exemplar_temperature: float,
        proxy_temperature: float,
        hard_negative_count: int,
        exemplar_weight: float,
        camera_weight: float,
        ema_span: float,
    ) -> None:
        super().__init__(setup)
        self.invariances, self.pseudo_labeller, self.instance_count = invariances, pseudo_labeller, instance_count
        self.exemplar_temperature, self.proxy_temperature = exemplar_temperature, proxy_temperature
        self.hard_negative_count = hard_negative_count
        self.exemplar_weight, self.camera_weight = exemplar_weight, camera_weight
        self.cameras = self.target.cameras if invariances.camera else np.zeros_like(self.target.cameras)
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)
        self.update_ema = get_ema_multi_avg_fn(1 - 1 / max(1, ema_span * setup.step_count))
        # There cannot be more proxies than images, so a bank of that size keeps its shape in every round.
        self.proxies = MemoryBank(len(self.target), self.network.training_feature_dim)
        for name in ("pseudo_labels", "proxy_labels", "proxy_clusters", "proxy_cameras"):
            self.register_buffer(name, torch.zeros(len(self.target), dtype=torch.int64))
        self.momentum.fill_(momentum)

    def begin_target_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        if progress == 0:
            adapt_norm_statistics(self.teacher, self.target, self.setup.norm_image_count, rng)
        features = embed_store(self.teacher, self.target, projected=True)
        clusters, uses_linkage = np.arange(len(features)), False
        if self.invariances.neighbourhood:
            previous_clusters = self.pseudo_labels.cpu().numpy()
            clusters, uses_linkage = self.pseudo_labeller(features, self.target, self.cameras, previous_clusters)
        proxy_labels = self._write_memory_banks(features, clusters)
        metrics = {**describe_clusters(clusters), "proxies": int(proxy_labels.max()) + 1, "linkage": int(uses_linkage)}
        instance_count = self.instance_count if self.invariances.neighbourhood else 1
        if uses_linkage:  # in sparse data most proxies have one image, and more instances would only be copies
            mean_proxy_size = np.count_nonzero(proxy_labels != OUTLIER) / max(1, metrics["proxies"])
            instance_count = min(instance_count, max(1, round(INSTANCES_PER_PROXY_IMAGE * mean_proxy_size)))
        return Round(self._sample_batches(proxy_labels, instance_count, step_count, rng), metrics)

    def _write_memory_banks(self, features: Tensor, clusters: np.ndarray) -> np.ndarray:
        """Fill both memory banks and their label buffers. Return each image's proxy, or OUTLIER."""
        image_count, is_clustered = len(clusters), clusters != OUTLIER
        proxy_labels = np.full_like(clusters, OUTLIER)
        cluster_camera_pairs = np.column_stack([clusters, self.cameras])[is_clustered]
        unique_pairs, proxy_labels[is_clustered] = np.unique(cluster_camera_pairs, axis=0, return_inverse=True)
        padded_pairs = np.full((image_count, 2), PADDING_LABEL)
        padded_pairs[: len(unique_pairs)] = unique_pairs
        outlier_slot = image_count - 1  # if any image is an outlier, no proxy has this slot
        for buffer, values in (
            (self.pseudo_labels, label_outliers_as_singletons(clusters)),
            (self.proxy_labels, np.where(is_clustered, proxy_labels, outlier_slot)),
            (self.proxy_clusters, padded_pairs[:, 0]),
            (self.proxy_cameras, padded_pairs[:, 1]),
        ):
            buffer.copy_(to_device(values, buffer.device))
        self.memory.slots.copy_(features)
        feature_sums = self.proxies.slots.zero_().index_add_(0, self.proxy_labels, features)
        F.normalize(feature_sums, out=self.proxies.slots)
        return proxy_labels

    def _sample_batches(
        self, proxy_labels: np.ndarray, instance_count: int, step_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return batches that are balanced over the proxies. If those are too few, random images fill each batch."""
        proxy_count, batch_size = int(proxy_labels.max()) + 1, self.setup.batch_size
        balanced_size = instance_count * min(batch_size // instance_count, proxy_count)
        random_indices = sample_shuffled_batches(
            np.arange(len(proxy_labels)), step_count, batch_size - balanced_size, rng
        )
        balanced_indices = sample_pk_batches(proxy_labels, step_count, balanced_size, instance_count, rng)
        return np.hstack([balanced_indices, random_indices])

    def compute_target_losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        indices = batch["indices"]
        features = F.normalize(self.compute_features(batch["images"]))
        clusters, proxy_targets = self.pseudo_labels[indices, None], self.proxy_labels[indices]
        proxy_logits = self.proxies(features) / self.proxy_temperature
        positive_mask = self.proxy_clusters == clusters
        losses = {}
        if self.invariances.exemplar:
            exemplar_logits = self.memory(features) / self.exemplar_temperature
            exemplar_losses = masked_cross_entropy(exemplar_logits, indices, self.pseudo_labels != clusters)
            losses["exemplar"] = self.exemplar_weight * exemplar_losses.mean()
        if self.invariances.camera:
            same_camera_mask = self.proxy_cameras == self.proxy_cameras[proxy_targets, None]
            camera_losses = masked_cross_entropy(proxy_logits, proxy_targets, same_camera_mask)
            losses["camera"] = self.camera_weight * masked_mean(camera_losses, positive_mask.any(1))
        if self.invariances.neighbourhood:
            negative_mask = (self.proxy_clusters != PADDING_LABEL) & ~positive_mask
            losses["neighbourhood"] = proxy_loss(proxy_logits, positive_mask, negative_mask, self.hard_negative_count)
        return losses, features

    def after_step(self, batch: Batch, features: Tensor) -> None:
        super().after_step(batch, features)
        self.proxies.update(self.proxy_labels[batch["indices"]], features, self.momentum)
        self.update_ema(_get_float_tensors(self.teacher), _get_float_tensors(self.network), None)

    def finalize_network(self, rng: np.random.Generator) -> Network:
        return adapt_norm_statistics(self.teacher, self.target, self.setup.norm_image_count, rng)


def _get_float_tensors(network: Network) -> list[Tensor]:
    """Return the parameters and the running statistics of `network`."""
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
