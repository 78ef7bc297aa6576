"""Pretrained models by name, downloaded from their authors' repositories on the Hugging Face hub."""

import os
from pathlib import Path

from reid.config.plugins import TIMM_PREFIX
from reid.utils.errors import ReidError

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
OSNET_REPOSITORY = "kaiyangzhou/osnet"
_OSNET_SUFFIX = "combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth_flip_jitter.pth"
_OSNET_AIN_SUFFIX = "256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth_flip_jitter.pth"
# By our name, which is also the start of the file's name.
OSNET_FILE_SUFFIXES = {
    **{f"osnet_{variant}_msmt17": _OSNET_SUFFIX for variant in ("x0_25", "x0_5", "x0_75", "x1_0", "ibn_x1_0")},
    "osnet_ain_x1_0_msmt17": _OSNET_AIN_SUFFIX,
}


def is_pretrained_name(name: str) -> bool:
    return name in OSNET_FILE_SUFFIXES or name.startswith(TIMM_PREFIX)


def download_pretrained_model(name: str, revision: str | None = None) -> Path:
    """Return the cached file of `name`, for which `is_pretrained_name` holds."""
    if name in OSNET_FILE_SUFFIXES:
        return download_weights(OSNET_REPOSITORY, revision, file_name=f"{name}_{OSNET_FILE_SUFFIXES[name]}")
    return download_weights(get_timm_repository(name), revision, with_config=True)


def get_timm_repository(name: str) -> str:
    """Return the repository of `timm/ARCHITECTURE.TAG`. Without a tag, timm chooses its default one."""
    if "." in name:
        return name
    import timm

    from reid.models.backbones.timm_backbone import validate_timm_name

    validate_timm_name(architecture := name.removeprefix(TIMM_PREFIX))
    pretrained_config = timm.get_pretrained_cfg(architecture)
    if not (pretrained_config and pretrained_config.hf_hub_id):
        raise ReidError(f"timm has no pretrained weights for {architecture}. Choose another model.")
    return pretrained_config.hf_hub_id


def download_weights(
    repository: str, revision: str | None, *, file_name: str = WEIGHTS_FILE, with_config: bool = False
) -> Path:
    """Return the cached `file_name`. With `with_config`, the repository's config.json, if any, lies beside it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        path = Path(hf_hub_download(repository, file_name, revision=revision))
        try:
            if with_config:
                hf_hub_download(repository, CONFIG_FILE, revision=path.parent.name)
        except EntryNotFoundError:
            pass
    except Exception as error:  # the hub's client has no common base for its network errors
        raise ReidError(
            f"Cannot download the weights {repository} ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{repository}/resolve/main/{file_name}"
            f"{f' and the {CONFIG_FILE} beside it' if with_config else ''} elsewhere, and give that file as --model or "
            "model.weights."
        ) from error
    return path
