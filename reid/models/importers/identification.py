"""Descriptions of models that no importer takes, and of a model's training data."""

import re
from collections.abc import Iterable

from reid.utils.errors import format_truncated_list

DETECTOR = "an object detector, not a re-identification model"
DESCRIPTION_BY_KEY = {
    r"(^|\.)(anchors|anchor_grid|dfl|rpn|roi_heads?|bbox_head|bbox_embed|bbox_predictor|cls_preds)(\.|$)": DETECTOR,
    r"(^|\.)(image_encoder|visual)\.": "a CLIP model, which no importer reads",
    r"(^|\.)(global_branch|partial_branch)\.": "an LMBN, which no importer reads",
    r"(^|\.)ha1\.": "an HA-CNN, which no importer reads",
    r"(^|\.)fm_conv1\.": "an MLFN, which no importer reads",
    r"(^|\.)dwconv2\.conv\.": "torchreid's MobileNetV2, which no importer reads",
    r"(^|\.)(encoder\.(layer|stages)|embeddings)\.": "a transformers model. Give timm's version of it, as timm/NAME",
    r"(^|\.)gate\.fc1\.": "an OSNet inside a model that no importer reads",
    r"(^|\.)layer1\.0\.conv1\.": "a ResNet inside a model that no importer reads. The setting model.weights takes it",
}
DETECTOR_CLASS = re.compile(r"ultralytics\.|models\.(yolo|common)\.|yolox\.|torchvision\.models\.detection\.")
# The sizes of the training split and, where torchreid can combine them, of all splits.
TRAINING_DATA_BY_IDENTITY_COUNT = {
    **dict.fromkeys([1041, 4101], "MSMT17, whose terms restrict it to research"),
    **dict.fromkeys([751, 1501], "Market-1501, which is distributed for research only"),
    **dict.fromkeys([702, 1812], "DukeMTMC-reID, which its owners have withdrawn"),
}


def describe_unknown_weights(keys: Iterable[str]) -> str:
    """Return what the state dict with `keys` is, as a phrase that follows `it is`."""
    keys = list(keys)
    for pattern, description in DESCRIPTION_BY_KEY.items():
        if any(map(re.compile(pattern).search, keys)):
            return description
    return (
        f"of an unknown architecture, with the tensors {format_truncated_list((key[:100] for key in keys), 3)}. "
        "The importers read OSNet, the ResNets of FastReID and torchreid, TransReID's ViTs, and timm's models"
    )


def describe_pickled_object(class_name: str) -> str:
    """Return the sentences, after the file's name, that refuse a checkpoint which refers to `class_name`."""
    if DETECTOR_CLASS.match(class_name):
        return f"is {DETECTOR}: it refers to {class_name}. Give the tracker's appearance model, such as an OSNet."
    return (
        f"holds a pickled Python object, which is more than plain tensors: it refers to {class_name}, and pickled code "
        "is never run. Save the model's state_dict() alone."
    )


def describe_training_data(identity_count: int) -> tuple[str, ...]:
    """Return a note on the terms of the data set that a classifier with `identity_count` rows suggests, if any."""
    data_set = TRAINING_DATA_BY_IDENTITY_COUNT.get(identity_count)
    return (f"Its {identity_count} training identities suggest {data_set}.",) if data_set else ()
