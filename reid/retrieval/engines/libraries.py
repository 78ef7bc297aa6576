"""Imports of the optional inference libraries, with their telemetry off."""

import os
import sys
from importlib.util import find_spec
from typing import Any

from reid.utils.errors import ReidError

OPENVINO_TELEMETRY_MODULE = "openvino_telemetry"


def check_installed(package_names: list[str], purpose: str, extra: str) -> None:
    """Raise an error that names `purpose` and the package's `extra` if one of `package_names` is missing."""
    if missing_names := [name for name in package_names if not find_spec(name)]:
        version_note = " onnxruntime needs Python 3.14 or older." if "onnxruntime" in missing_names else ""
        raise ReidError(
            f'{purpose} needs {", ".join(missing_names)}. In the clone of reid-adapt, run: pip install ".[{extra}]".'
            f"{version_note}"
        )


def import_onnxruntime() -> Any:
    """Return the module `onnxruntime`."""
    check_installed(["onnxruntime"], "The engine onnxruntime", "onnx")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # the environment variable has no effect if the caller imported it first
    return onnxruntime


def import_openvino() -> Any:
    """Return the module `openvino`.

    Its import sends a telemetry event, and the opt-out is a file in the user's home directory. If the telemetry module
    cannot be imported, openvino uses a stub instead, so that module is hidden during the import.
    """
    check_installed(["openvino"], "The engine openvino", "openvino")
    sys.modules.setdefault(OPENVINO_TELEMETRY_MODULE, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if sys.modules.get(OPENVINO_TELEMETRY_MODULE) is None:
            sys.modules.pop(OPENVINO_TELEMETRY_MODULE, None)
    return openvino
