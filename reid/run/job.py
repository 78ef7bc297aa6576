"""A job: everything that the stages of one run share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from torch import Tensor

from reid.config.loading import Overrides, apply_overrides
from reid.config.sections import Config
from reid.data.store import ImageStore, LabelledStore
from reid.evaluation.ranking import FeatureSet
from reid.models.pretrained import StartingWeights
from reid.run.file_names import RESULTS_FILE
from reid.run.inputs import Inputs
from reid.run.resolved_config import ResolvedConfig
from reid.runtime.device import Runtime
from reid.training.schedule import ScheduleAdjuster


@dataclass(frozen=True)
class Job:
    resolved_config: ResolvedConfig
    directory: Path
    inputs: Inputs
    runtime: Runtime
    weights: StartingWeights | None = None
    # Under a time budget that this command planned, the function that resizes the remaining adaptation rounds.
    adjust_schedule: ScheduleAdjuster | None = None
    # The features of the model files that were evaluated last, which the report needs again.
    target_feature_cache: dict[Path, Tensor] = field(default_factory=dict)
    test_feature_cache: dict[Path, tuple[FeatureSet, FeatureSet]] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.resolved_config.settings

    @property
    def source(self) -> LabelledStore:
        assert self.inputs.source is not None
        return self.inputs.source

    @property
    def target(self) -> ImageStore:
        assert self.inputs.target is not None
        return self.inputs.target

    @property
    def is_finished(self) -> bool:
        return (self.directory / RESULTS_FILE).exists()

    def with_config(self, config: Config) -> Self:
        """Return a job on the same data with the settings `config`."""
        inputs = self.inputs.with_size((config.model.height, config.model.width))
        return replace(self, resolved_config=replace(self.resolved_config, settings=config), inputs=inputs)

    def make_variant(self, subdirectory: str, overrides: Overrides) -> Self:
        """Return a job on the same data, with `overrides` applied, that writes to `subdirectory`."""
        job = self.with_config(apply_overrides(self.config, overrides))
        return replace(job, directory=self.directory / subdirectory)
