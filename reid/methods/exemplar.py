"""The method `exemplar`: ECN's exemplar memory, as Hu, Du and Ouyang use it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.camera_style import CameraStyles
from reid.data.samplers import group_indices_by_label
from reid.data.store import ImageStore
from reid.losses.invariance import masked_cross_entropy, neighbour_loss
from reid.methods.adaptation import Adaptation, AdaptationSetup, Invariances
from reid.runtime.device import to_device
from reid.training.method import Batch, Round

STYLE_IMAGES_PER_CAMERA = 128


class Exemplar(Adaptation):
    """Each image is a class in the memory bank. The neighbourhood term starts at the progress `neighbourhood_start`.

    `styled_images`, if given, holds image i in the style of camera c at the index i x camera count + c. Otherwise the
    styles are transferred in the stem's feature maps.
    """

    neighbourhood_weight: Tensor  # 0 or 1

    def __init__(
        self,
        setup: AdaptationSetup,
        invariances: Invariances,
        *,
        temperature: float,
        neighbour_count: int,
        neighbourhood_start: float,
        final_momentum: float,
        dropout: float,
        styled_images: ImageStore | None = None,
    ) -> None:
        super().__init__(setup)
        self.invariances, self.temperature, self.dropout = invariances, temperature, dropout
        self.neighbour_count, self.neighbourhood_start = neighbour_count, neighbourhood_start
        self.final_momentum, self.styled_images = final_momentum, styled_images
        self.camera_count = int(self.target.cameras.max()) + 1
        self.styles = None
        if invariances.camera and not styled_images:
            with torch.no_grad():
                stem_shape = self.network.eval().forward_stem(self.target.get_images(np.arange(1))).shape[1:]
            self.styles = CameraStyles(self.camera_count, *stem_shape)
        self.register_buffer("neighbourhood_weight", torch.zeros(()))

    def begin_target_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        self.momentum.fill_(self.final_momentum * progress)
        self.neighbourhood_weight.fill_(progress >= self.neighbourhood_start)
        if progress == 0:
            self.initialize_memory(rng)
        if self.styles:
            for camera, indices in enumerate(group_indices_by_label(self.target.cameras)):
                batches = self.target.iter_batches(rng.permutation(indices)[:STYLE_IMAGES_PER_CAMERA])
                self.styles.fit_camera(camera, map(self.network.eval().forward_stem, batches))
        return self.sample_shuffled_round(step_count, rng)

    def load_target_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        cameras = self.target.cameras[indices]
        style_cameras = rng.integers(self.camera_count, size=len(indices)) if self.invariances.camera else cameras
        if self.styled_images:
            images = self.styled_images.get_images(indices * self.camera_count + style_cameras)
        else:
            images = self.target.get_images(indices)
        host_arrays = {"indices": indices, "cameras": cameras, "style_cameras": style_cameras}
        batch = {name: to_device(values, self.target.device) for name, values in host_arrays.items()}
        return batch | {"images": self.setup.augmenter(images, rng)}

    def compute_target_losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        style = self.styles(batch["cameras"], batch["style_cameras"]) if self.styles else ()
        features = F.normalize(self.compute_features(batch["images"], style))
        features = F.dropout(features, self.dropout, self.training)
        logits = self.memory(features) / self.temperature
        exemplar_losses = masked_cross_entropy(logits, batch["indices"])
        is_restyled = batch["style_cameras"] != batch["cameras"]
        losses = {}
        if self.invariances.exemplar:
            losses["exemplar"] = (exemplar_losses * ~is_restyled).mean()
        if self.invariances.camera:
            losses["camera"] = (exemplar_losses * is_restyled).mean()
        if self.invariances.neighbourhood:
            loss = neighbour_loss(logits, batch["indices"], self.neighbour_count)
            losses["neighbourhood"] = self.neighbourhood_weight * loss
        return losses, features
