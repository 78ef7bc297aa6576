"""The settings with which each consumer runs an exported file."""

import json
from pathlib import Path

from reid.retrieval.input_formats import INPUT_FORMATS
from reid.utils.errors import ReidError, format_value

DEEPSTREAM_HEADER = "# Written by reid export. Replace the ReID block of the tracker's configuration with this one."
SETTINGS_TEMPLATES = {
    "boxmot": "from boxmot import BotSort\ntracker = BotSort(reid_weights={path})",
    "ultralytics": (
        "# In a copy of botsort.yaml, up to Ultralytics 8.4.257. For later versions, see docs/ultralytics.md.\n"
        "with_reid: True\n"
        "model: {path}"
    ),
    "deepstream": f"""{DEEPSTREAM_HEADER}
ReID:
  reidType: 2  # re-association in NvDCF; 1 for NvDeepSORT
  batchSize: 100
  workspaceSize: 1000
  reidFeatureSize: {{feature_dim}}
  reidHistorySize: 100
  inferDims: [3, {{height}}, {{width}}]
  networkMode: 1  # float16
  inputOrder: 0  # NCHW
  colorFormat: 0  # RGB
  offsets: [0.0, 0.0, 0.0]
  netScaleFactor: {1 / 255:.10f}
  keepAspc: 0
  addFeatureNormalization: 1
  onnxFile: {{path}}""",
    "opencv": (
        "network = cv2.dnn.readNetFromONNX({path})\n"
        "network.setInput(cv2.dnn.blobFromImages(bgr_crops, 1 / 255, ({width}, {height}), swapRB=True))\n"
        "features = network.forward()"
    ),
}
# TensorRT takes only symmetric quantisation. The quantised graph is untested in OpenCV.
CONSUMERS_WITHOUT_INT8 = ("deepstream", "opencv")


def check_consumer(consumer: str | None, int8: bool) -> None:
    """Raise an error if `consumer` is unknown, or if `int8` is set and is not supported for it."""
    if consumer not in INPUT_FORMATS:
        raise ReidError(f"--consumer must be one of {', '.join(SETTINGS_TEMPLATES)}; got {format_value(consumer)}.")
    if int8 and consumer in CONSUMERS_WITHOUT_INT8:
        raise ReidError(f"--int8 is not supported with --consumer {consumer}. Omit --int8.")


def format_settings(consumer: str, path: Path, size: tuple[int, int], feature_dim: int) -> str:
    """Return the lines with which `consumer` runs the file `path`."""
    quoted_path = json.dumps(path.absolute().as_posix(), ensure_ascii=False)  # valid in Python and in YAML
    return SETTINGS_TEMPLATES[consumer].format(path=quoted_path, height=size[0], width=size[1], feature_dim=feature_dim)


def get_deepstream_settings_path(model_path: Path) -> Path:
    return model_path.with_suffix(".deepstream.yml")


def is_deepstream_settings_file(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(DEEPSTREAM_HEADER)) == DEEPSTREAM_HEADER.encode()
