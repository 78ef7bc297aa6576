"""`reid export`."""

from numbers import Integral
from pathlib import Path

from reid.data.readers import read_dataset
from reid.data.validation import validate_dataset
from reid.retrieval.engines.libraries import check_installed
from reid.retrieval.export import consumers
from reid.utils.errors import ReidError, format_value
from reid.utils.files import StrPath, check_output_file, write_bytes, write_text


class ExportResult(dict[int, float]):
    """The minimum cosine similarity of the float32 graph's features to PyTorch's, by batch size."""

    settings: str  # the lines to paste into the consumer's settings or code; blank without a consumer
    neighbour_changes: dict[str, float]  # the fraction of nearest neighbours that `dimensions` and `int8` each changed


def export(
    model: StrPath,
    out: StrPath,
    *,
    consumer: str | None = None,
    int8: bool = False,
    dimensions: int | None = None,
    data: StrPath | None = None,
    pattern: str | None = None,
    layout: str | None = None,
) -> ExportResult:
    """Write `model` to the ONNX file `out`, after verifying it with ONNX Runtime. Requires the extra `onnx`.

    `consumer` is boxmot, ultralytics, deepstream or opencv, and selects the graph's input. `int8` quantises the graph,
    and `dimensions` projects the features to that length. Both are fitted on the crops of `data`, which `layout` and
    `pattern` help to read.

    >>> from reid import pipeline
    >>> list(pipeline.export("runs/new-site/model.safetensors", "exported.onnx"))
    [1, 2, 14]
    """
    consumers.check_consumer(consumer, int8)
    _check_compression_options(int8, dimensions, data, pattern or layout)
    check_installed(["onnx", "onnxscript", "onnxruntime"], "Export", "onnx")
    from reid.models.loading import resolve_model
    from reid.retrieval.engines.onnx_engine import read_exported_model
    from reid.retrieval.export.exporter import export_network

    path, network = Path(out), resolve_model(model).network
    check_output_file(path, ".onnx", lambda path: read_exported_model(path) is not None, [model])
    settings_path = consumers.get_deepstream_settings_path(path) if consumer == "deepstream" else None
    if settings_path:
        check_output_file(settings_path, ".yml", consumers.is_deepstream_settings_file)
    image_paths = []
    if data is not None:
        dataset = read_dataset(data, pattern, layout)
        validate_dataset(dataset)
        image_paths = list(dict.fromkeys(dataset.crops.paths))

    exported = export_network(network, consumer, int8, dimensions, image_paths)
    result = ExportResult(exported.min_cosines)
    result.neighbour_changes = exported.neighbour_changes
    feature_dim = dimensions or network.feature_dim
    result.settings = (
        consumers.format_settings(consumer, path, network.architecture.size, feature_dim) if consumer else ""
    )
    write_bytes(path, exported.model.SerializeToString())
    if settings_path:
        write_text(settings_path, f"{result.settings}\n")
    return result


def _check_compression_options(int8: bool, dimensions: int | None, data: StrPath | None, reading: str | None) -> None:
    """Raise an error unless `data` is given exactly if an option needs it. `reading` is the layout or the pattern."""
    if dimensions is not None and not (isinstance(dimensions, Integral) and dimensions >= 2):
        raise ReidError(f"--dimensions must be an integer of at least 2; got {format_value(dimensions)}.")
    if (int8 or dimensions) and data is None:
        raise ReidError("--int8 and --dimensions are fitted on crops from your cameras. Give them as --data DATA.")
    if not (int8 or dimensions) and (data is not None or reading):
        raise ReidError("--data, --layout and --pattern have no effect without --int8 or --dimensions.")
