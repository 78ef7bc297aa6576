"""The public model: a trained network, loaded for inference."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from reid.data.crop_table import CropTable
from reid.data.pixels import ImageInput, is_single_image
from reid.evaluation.embeddings import Embeddings
from reid.retrieval.boxes import ChannelOrder, cut_boxes
from reid.retrieval.engines.selection import load_engine
from reid.retrieval.inputs import to_image_list
from reid.utils.errors import ReidError
from reid.utils.files import StrPath

if TYPE_CHECKING:
    from reid.models.network import Network


class Model:
    """The model `path`, loaded on `device` for inference in `precision` (float32, bf16 or auto).

    `path` is a model file, another tool's checkpoint, a pretrained model's name, or an ONNX file that `export` wrote.
    In float32, its features are exactly those that evaluation scores. `engine` (onnxruntime, openvino or auto) selects
    the library that runs an ONNX file.

    >>> import reid
    >>> model = reid.Model("runs/new-site/model.safetensors", device="cpu")
    >>> model.embed("new-site/gate/0001.jpg").dtype
    dtype('float32')
    """

    def __init__(self, path: StrPath, device: str = "auto", precision: str = "float32", engine: str = "auto") -> None:
        self._engine = load_engine(path, device, precision, engine)

    @property
    def engine(self) -> str:
        """The library that runs the model: pytorch, onnxruntime or openvino."""
        return self._engine.name

    @property
    def network(self) -> "Network":
        """The PyTorch module, fused for inference."""
        if not hasattr(self._engine, "network"):
            raise ReidError("An ONNX model has no PyTorch network. Give the model.safetensors it was exported from.")
        return self._engine.network

    @property
    def feature_dim(self) -> int:
        """The length D of a feature."""
        return self._engine.feature_dim

    @property
    def fingerprint(self) -> str:
        """A digest of the weights and architecture, stored with features so that different models are never mixed."""
        return self._engine.fingerprint

    def embed(self, images: ImageInput | Iterable[ImageInput]) -> np.ndarray:
        """Return the unit float32 features (N, D) of `images`, or (D,) for a single image.

        An image is a path, a Pillow image, a uint8 RGB array (H, W, 3) or a tensor, of any size.

        >>> import reid
        >>> from PIL import Image
        >>> model = reid.Model("runs/new-site/model.safetensors")
        >>> features = model.embed(["new-site/gate/0001.jpg", Image.open("new-site/hall/0001.jpg")])
        >>> (features @ features.T).shape
        (2, 2)
        """
        features = self._embed_images(to_image_list(images), normalize=True)
        return features[0] if is_single_image(images) else features

    def embed_boxes(self, frame: np.ndarray, boxes: ArrayLike, *, channel_order: ChannelOrder) -> np.ndarray:
        """Return the unit float32 features (N, D) of `boxes` (N, 4) in the uint8 `frame` (H, W, 3).

        A box is left, top, right and bottom, in pixels. It is clipped to the frame, and an empty one is an error.
        `channel_order` is that of `frame`: "bgr" from OpenCV, or "rgb".

        >>> import numpy as np
        >>> import reid
        >>> model = reid.Model("runs/new-site/model.safetensors")
        >>> frame = np.zeros((480, 640, 3), dtype=np.uint8)
        >>> len(model.embed_boxes(frame, [[10, 20, 74, 148], [600, 400, 664, 528]], channel_order="bgr"))
        2
        """
        return self._embed_images(cut_boxes(frame, boxes, channel_order), normalize=True)

    def embed_crops(self, crops: CropTable, images: Sequence[ImageInput] | None = None) -> Embeddings:
        """Return the embeddings of `crops`, computed from their files or, if given, from `images`."""
        features = self._embed_images(crops.paths.tolist() if images is None else images, normalize=False)
        return Embeddings.from_raw_features(features, crops, self.fingerprint)

    def _embed_images(self, images: Sequence[ImageInput], *, normalize: bool) -> np.ndarray:
        if not images:
            return np.empty((0, self.feature_dim), dtype=np.float32)
        return self._engine.embed_images(images, normalize=normalize)
