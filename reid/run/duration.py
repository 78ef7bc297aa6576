"""The expected duration of a job: its amounts of work, multiplied by the measured unit costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from reid.config.sections import Config
from reid.neighbours.nearest import MAX_EXACT_COUNT
from reid.run.calibration import UnitCosts
from reid.search.transfer import IMAGE_COUNT as TRANSFER_IMAGE_COUNT
from reid.utils.process_group import get_world_size

# Approximations from profiles of recipe `cpu`. Each covers a small part of a run.
NORM_STATISTICS_COST = 1.5  # of one image, relative to embedding it with fused layers
UNPRUNED_TRIAL_FRACTION = 0.45  # of the search's trials, for which the classifier runs
VIEWS_PER_TRIAL = 4  # augmentation passes per trial, including those of the unscored proposals
CANDIDATES_PER_SELECTION = 1.5  # proposals that the classifier scores for each one in the mixture
SAMPLER_SECONDS_PER_TRIAL = 0.03
CLUSTERING_SECONDS_PER_IMAGE = 1e-4  # the Jaccard graph and DBSCAN, without the neighbour search
DECODING_SECONDS_PER_IMAGE = 4e-4
REPORT_SECONDS = 4.0


@dataclass(frozen=True)
class DurationModel:
    """Each method returns seconds for the settings `config`."""

    costs: UnitCosts
    stage_names: Sequence[str]
    target_image_count: int
    test_image_count: int
    baseline_pixel_ratio: float = 1.0  # of the starting model's own input size to that of the run

    def scale_pixels(self, ratio: float) -> Self:
        """Return the model for inputs with `ratio` times as many pixels. The starting model's input stays as it is."""
        costs = {name: ratio * value for name, value in vars(self.costs).items() if name != "feature_pair"}
        baseline_pixel_ratio = self.baseline_pixel_ratio / (1 if "train" in self.stage_names else ratio)
        return replace(self, costs=replace(self.costs, **costs), baseline_pixel_ratio=baseline_pixel_ratio)

    def estimate_total(self, config: Config) -> float:
        """A stage that `stage_names` repeats, as in an ablation, counts each time."""
        stage_seconds = {
            "search": self.estimate_search(config),
            "model_search": self.estimate_search(config),
            "train": config.train.steps * self.costs.source_step + self._estimate_scoring(1),
            "adapt": self.estimate_adaptation(config),
        }
        has_given_baseline = "adapt" in self.stage_names and "train" not in self.stage_names
        baseline_seconds = self._estimate_scoring(self.baseline_pixel_ratio) if has_given_baseline else 0
        return sum(stage_seconds[name] for name in self.stage_names) + baseline_seconds + self._estimate_report(config)

    def estimate_search(self, config: Config) -> float:
        """Include the refitting of the policy to the target, whose cost also grows with `search.keep`."""
        search, costs = config.search, self.costs
        if not search.trials:
            return 0
        view_count = search.sub_policies if search.objective == "original" else UNPRUNED_TRIAL_FRACTION
        classified_count = len(search.names) + search.trials * view_count + search.keep * CANDIDATES_PER_SELECTION
        image_seconds = (
            classified_count * costs.embedded_image + search.trials * VIEWS_PER_TRIAL * costs.augmented_image
        )
        seconds = search.splits * (search.images * image_seconds + search.trials * SAMPLER_SECONDS_PER_TRIAL)
        if "model_search" in self.stage_names:
            seconds += self._estimate_norm_statistics(config) + self.estimate_round()
        else:
            seconds += search.splits * search.steps * costs.source_step
        if "adapt" in self.stage_names and config.adapt.transfer:
            transferred_count = search.splits * search.keep * search.sub_policies * TRANSFER_IMAGE_COUNT
            seconds += transferred_count * (costs.embedded_image + 2 * costs.augmented_image)
        return seconds

    def estimate_adaptation(self, config: Config) -> float:
        """Include the adapted model's scores and the verdict."""
        adapt = config.adapt
        step_count = sum(adapt.round_steps) or adapt.steps
        training_seconds = self.estimate_set_up(config, range(adapt.rounds)) + step_count * self.costs.adaptation_step
        return training_seconds + self._estimate_evaluation(config)

    def estimate_set_up(self, config: Config, round_indices: range) -> float:
        """Return the seconds for embedding and clustering before the adaptation rounds `round_indices`."""
        has_first_round = 0 in round_indices
        embedded_count = len(round_indices) if config.adapt.method == "camera_aware" else has_first_round
        return embedded_count * self.estimate_round() + has_first_round * self._estimate_norm_statistics(config)

    def estimate_after_last_round(self, config: Config) -> float:
        """Return the seconds from the last adaptation step to the end of the command."""
        baseline_seconds = self._estimate_scoring(self.baseline_pixel_ratio)
        return self._estimate_evaluation(config) + baseline_seconds + self._estimate_report(config)

    def _estimate_evaluation(self, config: Config) -> float:
        """The final norm statistics and scores, and the verdict, which embeds and clusters two views per model."""
        verdict_seconds = sum(
            2 * (self.estimate_round(pixel_ratio) + self._estimate_neighbour_search())
            for pixel_ratio in (self.baseline_pixel_ratio, 1)
        )
        return self._estimate_norm_statistics(config) + self._estimate_scoring(1) + verdict_seconds

    def _estimate_report(self, config: Config) -> float:
        return REPORT_SECONDS + (self.estimate_round(pixel_ratio=0) if config.report.pictures else 0)

    def estimate_round(self, pixel_ratio: float = 1) -> float:
        """Return the seconds for embedding and clustering the target; with `pixel_ratio` 0, for clustering only."""
        image_seconds = pixel_ratio * self.costs.embedded_image / get_world_size() + CLUSTERING_SECONDS_PER_IMAGE
        return self.target_image_count * image_seconds + self._estimate_neighbour_search()

    def _estimate_neighbour_search(self) -> float:
        """Above MAX_EXACT_COUNT images the search is approximate, and about linear."""
        return self.target_image_count * min(self.target_image_count, MAX_EXACT_COUNT) * self.costs.feature_pair / 2

    def _estimate_norm_statistics(self, config: Config) -> float:
        image_count = min(self.target_image_count, config.adapt.norm_images)
        return image_count * NORM_STATISTICS_COST * self.costs.embedded_image

    def _estimate_scoring(self, pixel_ratio: float) -> float:
        image_seconds = pixel_ratio * self.costs.scored_image + DECODING_SECONDS_PER_IMAGE
        return self.test_image_count * image_seconds / get_world_size()
