"""Models as timm saves them: named by the config.json beside the weights, or by the checkpoint's `arch`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from reid.config.plugins import TIMM_PREFIX
from reid.models.hub import CONFIG_FILE, WEIGHTS_FILE
from reid.models.importers.conversion import (
    PERSON_INPUT_SIZE,
    Conversion,
    UnsupportedWeightsError,
    count_rows,
    make_imported_architecture,
)
from reid.utils.errors import format_exception
from reid.utils.files import read_json


def read_timm_config(weights_path: Path) -> dict[str, Any]:
    """Return the config.json that timm saves beside its weights, or an empty dictionary."""
    path = weights_path.with_name(CONFIG_FILE)
    if weights_path.name not in (WEIGHTS_FILE, "pytorch_model.bin") or not path.is_file():
        return {}
    content = read_json(path)
    return content if isinstance(content, dict) and "architecture" in content else {}


def convert_timm(
    tensors: Mapping[str, Tensor], config: Mapping[str, Any], size: tuple[int, int] | None = None
) -> Conversion:
    """Load through timm, which resamples position embeddings to `size`. `config` is as in config.json.

    The default size is that of a person's image or, if the model cannot run on that, the one it was trained on.
    """
    import timm

    from reid.models.backbones.timm_backbone import TimmBackbone, create_timm_model, validate_timm_name

    name, options = str(config["architecture"]), dict(config.get("model_args", {}))
    validate_timm_name(name)
    registered_config = timm.get_pretrained_cfg(name)
    pretrained_config = (registered_config.to_dict() if registered_config else {}) | config.get(
        "pretrained_cfg", config
    )
    classifier = pretrained_config.get("classifier") or ()
    classifier_names = [classifier] if isinstance(classifier, str) else classifier
    class_count = count_rows(tensors, *(f"{classifier_name}.weight" for classifier_name in classifier_names))
    options |= {"global_pool": config["global_pool"]} if config.get("global_pool") else {}
    # With equal class counts, timm loads strictly.
    overlay = {"state_dict": dict(tensors), "num_classes": class_count, "label_offset": 0}
    errors = []
    for height, width in [size] if size else [PERSON_INPUT_SIZE, pretrained_config["input_size"][1:]]:
        try:
            model = create_timm_model(
                name, (height, width), options, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=class_count
            )
            model.reset_classifier(0)
            backbone = TimmBackbone(model, (height, width))
            break
        except Exception as error:  # timm's models have no common exception type
            errors.append(format_exception(error))
    else:
        raise UnsupportedWeightsError(f"it does not load as timm's {name} ({errors[0]})")
    normalization = {key: tuple(pretrained_config[key]) for key in ("mean", "std")}
    architecture = make_imported_architecture(
        TIMM_PREFIX + name.partition(".")[0], options, height=height, width=width, **normalization
    )
    return Conversion(f"timm's {name}", architecture, backbone.state_dict(), notes=_describe_terms(pretrained_config))


def _describe_terms(pretrained_config: Mapping[str, Any]) -> tuple[str, ...]:
    notes = [f"Its licence is {licence}."] if (licence := pretrained_config.get("license")) else []
    if any(data_set in str(pretrained_config.get("tag")) for data_set in ("in1k", "in12k", "in21k", "in22k")):
        notes.append("It was trained on ImageNet, whose terms permit only non-commercial research and education.")
    return tuple(notes)
