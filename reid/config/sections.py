"""The type and limits of every setting. configs/default.yaml holds the default values and explains each one."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, Strict, model_validator

from reid.config.plugins import BACKBONES, LOSSES, METHODS, is_plain_resnet
from reid.utils.plugins import PluginGroup

MAX_INDICES_PER_ROUND = 10**8
MAX_STEP_COUNT = 2_000_000
MAX_LISTED_ROUND_COUNT = 1000


def _to_int(value: Any) -> Any:
    """Accept `1e3` and `5.0` as whole numbers."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _to_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


LowerCase = BeforeValidator(_to_lower_case)
Integer = Annotated[int, BeforeValidator(_to_int)]
Text = Annotated[str, Field(max_length=4096)]
ComponentName = Annotated[Text, LowerCase]  # built in, or an entry point's; checked where the component is built
Options = Annotated[dict[str, JsonValue], Field(max_length=1000)]
Fraction = Annotated[float, Field(ge=0, le=1)]
OpenFraction = Annotated[float, Field(ge=0.001, le=0.999)]
Coefficient = Annotated[float, Field(ge=0, le=10_000)]
StepCount = Annotated[Integer, Field(ge=1, le=MAX_STEP_COUNT)]
BatchSize = Annotated[Integer, Field(ge=2, le=16_384)]
InstanceCount = Annotated[Integer, Field(ge=1, le=16_384)]
NeighbourCount = Annotated[Integer, Field(ge=1, le=1000)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class DataConfig(Section):
    source_layout: Text
    source_pattern: Text
    target_layout: Text
    target_pattern: Text


class NetworkConfig(Section):
    """The settings that a model file stores."""

    backbone: ComponentName
    options: Options
    channels: Annotated[Integer, Field(ge=2, le=512)]
    ibn: Annotated[Literal["a", "b", "none"], LowerCase]
    last_stride: Annotated[Integer, Field(ge=1, le=2)]
    last_dilation: Annotated[Integer, Field(ge=1, le=64)]
    pooling: Annotated[Literal["gem", "average"], LowerCase]
    bands: Annotated[tuple[Annotated[int, Field(ge=0, le=64)], ...], Strict(False)]
    neck: bool
    projection: Annotated[Integer, Field(ge=0, le=32_768)]
    height: Annotated[Integer, Field(ge=32, le=2048)]
    width: Annotated[Integer, Field(ge=16, le=2048)]

    @model_validator(mode="after")
    def validate_bands(self) -> Self:
        if not self.bands or not self.bands[-1]:
            raise ValueError(
                f"model.bands must be whole numbers, the last above 0, as in [0, 0, 4, 2], not {list(self.bands[:8])}."
            )
        return self


class ModelConfig(NetworkConfig):
    weights: Text


class LossConfig(Section):
    label_smoothing: Fraction
    dropout: Fraction
    circle: Annotated[Literal["pair", "class", "none"], LowerCase]
    circle_weight: Coefficient
    circle_scale: Coefficient
    pair_margin: Fraction
    class_margin: Fraction
    triplet_weight: Coefficient
    triplet_margin: Annotated[float, Field(ge=0, le=2)]
    name: ComponentName
    weight: Coefficient
    options: Options


class SearchConfig(Section):
    objective: Annotated[Literal["spread", "original"], LowerCase]
    sampler: Annotated[Literal["tpe", "controller"], LowerCase]
    splits: Annotated[Integer, Field(ge=1, le=100)]
    identities: Annotated[Integer, Field(ge=2, le=10_000_000)]
    steps: StepCount
    trials: Annotated[Integer, Field(ge=0, le=50_000)]
    images: Annotated[Integer, Field(ge=1, le=65_536)]
    sub_policies: Annotated[Integer, Field(ge=1, le=100)]
    operations: Annotated[Integer, Field(ge=1, le=100)]
    spatial: Annotated[Integer, Field(ge=0, le=100)]
    keep: Annotated[Integer, Field(ge=1, le=1000)]
    margin: Coefficient
    names: Annotated[tuple[Any, ...], Strict(False), Field(max_length=1000)]  # validated against the operations later


class OptimizationConfig(Section):
    """The settings that source training and adaptation both have."""

    steps: StepCount
    min_epochs: Coefficient
    batch: BatchSize
    norm_group: Annotated[Integer, Field(ge=4, le=16_384)]
    optimizer: Annotated[Literal["adam", "adamw", "sgd"], LowerCase]
    rate: Coefficient
    head_rate_factor: Coefficient
    layer_decay: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Coefficient
    warmup: Fraction
    decay: Annotated[Literal["cosine", "step"], LowerCase]
    shift: Fraction
    erasing: Fraction


class TrainConfig(OptimizationConfig):
    instances: InstanceCount


class ClustersConfig(Section):
    rule: Annotated[Literal["auto", "dbscan", "linkage"], LowerCase]
    k1: Annotated[Integer, Field(ge=2, le=1000)]
    k2: NeighbourCount
    eps: OpenFraction
    min_samples: NeighbourCount


class ProxiesConfig(Section):
    instances: InstanceCount
    momentum: Fraction
    temperature: OpenFraction
    hard_negatives: Annotated[Integer, Field(ge=1, le=10_000_000)]
    exemplar_weight: Coefficient
    camera_weight: Coefficient
    teacher_span: Fraction


class PaperConfig(Section):
    style: Annotated[Literal["auto", "features"], LowerCase]
    neighbours: NeighbourCount
    neighbours_from: Fraction
    final_momentum: Fraction
    dropout: Fraction


class AdaptConfig(OptimizationConfig):
    method: ComponentName
    options: Options
    exemplar: bool
    camera: bool
    neighbourhood: bool
    rounds: StepCount
    round_steps: Annotated[tuple[StepCount, ...], Strict(False), Field(max_length=MAX_LISTED_ROUND_COUNT)]
    norm_images: Annotated[Integer, Field(ge=16, le=10_000_000)]
    held_out: Annotated[Fraction, Field(le=0.5)]
    frozen_layers: Annotated[Integer, Field(ge=0, le=1000)]
    source_batch: Annotated[Integer, Field(ge=0, le=16_384)]
    source_weight: Fraction
    transfer: bool
    policy_share: Fraction
    exemplar_temperature: OpenFraction
    clusters: ClustersConfig
    proxies: ProxiesConfig
    paper: PaperConfig


class EvaluateConfig(Section):
    camera_rule: bool
    target_statistics: bool
    interval_steps: Annotated[Integer, Field(ge=0, le=MAX_STEP_COUNT)]


class ReportConfig(Section):
    pictures: bool


class UncombinedConfig(Section):
    seed: Annotated[Integer, Field(ge=0, le=2**63 - 1)]
    device: Annotated[Text, LowerCase]
    precision: Annotated[Literal["auto", "bf16", "float32"], LowerCase]
    compile: Annotated[Literal["auto", "always", "never"], LowerCase]
    deterministic: bool
    minutes: Annotated[float, Field(ge=0, le=1_000_000)]
    checkpoint_seconds: Annotated[float, Field(ge=0)]
    data: DataConfig
    model: ModelConfig
    loss: LossConfig
    search: SearchConfig
    train: TrainConfig
    adapt: AdaptConfig
    evaluate: EvaluateConfig
    report: ReportConfig

    def get_components(self) -> list[tuple[PluginGroup, str, Mapping[str, JsonValue]]]:
        """Return the group, name and options of the backbone, the additional loss and the adaptation method."""
        return [
            (BACKBONES, self.model.backbone, self.model.options),
            (LOSSES, self.loss.name, self.loss.options),
            (METHODS, self.adapt.method, self.adapt.options),
        ]


class Config(UncombinedConfig):
    """All settings, valid individually and in combination."""

    @model_validator(mode="after")
    def validate_combinations(self) -> Self:
        model, train, adapt = self.model, self.train, self.adapt
        if is_plain_resnet(model.backbone, model.options) and len(model.bands) != 4:
            raise ValueError(
                f"model.bands must be four whole numbers for a ResNet, as in [0, 0, 4, 2], not {list(model.bands[:8])}."
            )
        for key, batch in (("train.batch", train.batch), ("adapt.source_batch", adapt.source_batch)):
            if batch % train.instances or batch == 1:
                raise ValueError(
                    f"{key} ({batch}) must be a multiple of train.instances ({train.instances}), and not 1."
                )
        if (self.loss.circle == "pair" or self.loss.triplet_weight) and not 2 <= train.instances <= train.batch / 2:
            pairwise_setting = "loss.circle=pair" if self.loss.circle == "pair" else "loss.triplet_weight above 0"
            raise ValueError(
                f"{pairwise_setting} requires 2 <= train.instances <= train.batch / 2; "
                f"got train.instances={train.instances}, train.batch={train.batch}."
            )
        if not (adapt.exemplar or adapt.camera or adapt.neighbourhood):
            raise ValueError(
                "All three invariances are off. Turn on adapt.exemplar, adapt.camera or adapt.neighbourhood."
            )
        if adapt.round_steps and len(adapt.round_steps) != min(adapt.rounds, adapt.steps):
            raise ValueError(
                f"adapt.round_steps must be empty or have one entry per round; got {len(adapt.round_steps)} entries "
                f"for adapt.rounds={adapt.rounds}."
            )
        max_round_length = max(adapt.round_steps, default=adapt.steps // adapt.rounds)
        if max_round_length * (adapt.batch + adapt.source_batch) > MAX_INDICES_PER_ROUND:
            raise ValueError(
                f"A round would sample over {MAX_INDICES_PER_ROUND:,} images. Raise adapt.rounds ({adapt.rounds}), or "
                f"lower adapt.steps ({adapt.steps}) or adapt.batch ({adapt.batch})."
            )
        return self
