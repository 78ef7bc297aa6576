"""The config of one run, completed by what is known only after its data and starting weights are read."""

import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from reid import __version__
from reid.config.sections import Config
from reid.models.architecture import Architecture
from reid.models.pretrained import StartingWeights
from reid.run.inputs import DataLocations, DataSummary, Inputs
from reid.runtime.device import Runtime
from reid.utils.files import make_header


@dataclass(frozen=True)
class ResolvedConfig:
    """config.yaml stores `settings` at its top level, and `to_record()` in its section `run`."""

    settings: Config
    fingerprints: dict[str, str]  # the command, and digests of its inputs; a resumed run must have the same
    locations: DataLocations
    data_summary: DataSummary
    device_name: str
    weights_record: dict[str, str] = field(default_factory=dict)
    normalization: dict[str, tuple[float, ...]] = field(default_factory=dict)  # if the starting weights state one

    @property
    def architecture(self) -> Architecture:
        fields: dict[str, Any] = self.settings.model.model_dump(exclude={"weights"}) | self.normalization
        return Architecture(**fields)

    def to_record(self) -> dict[str, Any]:
        return {
            **make_header("run"),
            "inputs": self.fingerprints,
            **({"weights": self.weights_record} if self.weights_record else {}),
            "device": self.device_name,
            **self.locations,
            "data": self.data_summary,
            "versions": {"reid": __version__, "python": platform.python_version(), "torch": version("torch")},
        }


def resolve_config(
    settings: Config,
    command_fingerprints: dict[str, str],
    inputs: Inputs,
    runtime: Runtime,
    weights: StartingWeights | None,
) -> ResolvedConfig:
    """Combine the requested `settings` with the `inputs`, the device and the starting `weights`."""
    return ResolvedConfig(
        settings,
        command_fingerprints | inputs.fingerprints,
        inputs.locations,
        inputs.summarize_data(),
        str(runtime),
        {"name": settings.model.weights, **weights.record} if weights else {},
        weights.normalization if weights else {},
    )
