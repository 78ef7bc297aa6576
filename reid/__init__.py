"""Cross-domain person re-identification. Each command is a function of `reid.pipeline`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reid.augment.policy import Policy as Policy
    from reid.augment.policy import Step as Step
    from reid.augment.policy import SubPolicy as SubPolicy
    from reid.augment.transform import PolicyTransform as PolicyTransform
    from reid.cli.process import tune_process as tune_process
    from reid.methods.adaptation import Adaptation as Adaptation
    from reid.methods.adaptation import AdaptationSetup as AdaptationSetup
    from reid.models.backbones.base import Backbone as Backbone
    from reid.models.backbones.base import FeatureInfo as FeatureInfo
    from reid.models.loading import load_network as load_network
    from reid.models.network import Network as Network
    from reid.retrieval.gallery import Gallery as Gallery
    from reid.retrieval.model import Model as Model
    from reid.training.method import Round as Round
    from reid.utils.errors import ReidError as ReidError

__version__ = "0.4.0"

# Each name is imported on first use, so that `import reid` does not wait for torch.
_MODULE_BY_NAME = {
    "Adaptation": "methods.adaptation",
    "AdaptationSetup": "methods.adaptation",
    "Backbone": "models.backbones.base",
    "FeatureInfo": "models.backbones.base",
    "Gallery": "retrieval.gallery",
    "Model": "retrieval.model",
    "Network": "models.network",
    "Policy": "augment.policy",
    "PolicyTransform": "augment.transform",
    "ReidError": "utils.errors",
    "Round": "training.method",
    "Step": "augment.policy",
    "SubPolicy": "augment.policy",
    "load_network": "models.loading",
    "tune_process": "cli.process",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'reid' has no attribute '{name}'")
    return getattr(import_module(f"reid.{_MODULE_BY_NAME[name]}"), name)
