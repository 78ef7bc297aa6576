"""Detection of overrides that cannot affect a command's result."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from reid.config.plugins import BACKBONES, RESNET_NAMES
from reid.config.sections import Config
from reid.utils.errors import ReidError

SOURCE_BATCH_KEYS = ("loss", "train.instances", "train.shift", "train.erasing")
RESNET_KEYS = ("model.channels", "model.ibn", "model.last_stride", "model.last_dilation")
INVARIANCE_KEYS = ("adapt.exemplar", "adapt.camera", "adapt.neighbourhood", "adapt.exemplar_temperature")
KEYS_BY_METHOD = {
    "camera_aware": (*INVARIANCE_KEYS, "adapt.clusters", "adapt.proxies"),
    "exemplar": (*INVARIANCE_KEYS, "adapt.paper"),
}
SOURCE_STAGE_KEYS = ("precision", "model", "loss", "search", "train")  # a child model trains as the source model does
SWEPT_KEYS = (*SOURCE_STAGE_KEYS, "adapt")


@dataclass(frozen=True)
class Plan:
    """What a command will do, as far as that decides which settings it reads."""

    stages: Collection[str]  # of search (on a source), model_search (with the starting model), train and adapt
    has_source: bool
    has_target: bool
    has_policy: bool
    has_test_split: bool
    varies_methods: bool = False  # an ablation also runs with other objectives and with parts turned off
    takes_time_budget: bool = True


def check_overrides_have_effect(keys: Iterable[str], config: Config, plan: Plan) -> None:
    unused_prefixes = list(_find_unused_settings(config, plan))
    keys = list(keys)
    for stage_name in ("train", "adapt"):
        if f"{stage_name}.steps" in keys:
            unused_prefixes.append((f"{stage_name}.min_epochs", f"{stage_name}.steps is given"))
    for key in keys:
        for prefix, reason in unused_prefixes:
            if _is_in_sections(key, [prefix]):
                raise ReidError(f"The setting {key} has no effect here: {reason}. Remove it from the command.")


def check_varied_keys(keys: Collection[str], configs: Sequence[Config], plan: Plan) -> None:
    """Refuse each of a sweep's `keys` that cannot change the model in any of its `configs`."""
    for key in keys:
        if key == "seed":
            raise ReidError("A sweep averages over seeds. Give --seeds N instead of varying seed.")
        if key.endswith(".min_epochs") or not _is_in_sections(key, SWEPT_KEYS):
            raise ReidError(
                f"The setting {key} cannot be varied. A sweep varies {', '.join(SWEPT_KEYS)} and the settings in "
                "them, apart from min_epochs."
            )
        reasons = [
            next(
                (reason for prefix, reason in _find_unused_settings(config, plan) if _is_in_sections(key, [prefix])),
                None,
            )
            for config in configs
        ]
        if all(reasons):
            raise ReidError(f"The setting {key} has no effect here: {reasons[0]}. Remove it from --vary.")


def is_read_by_stage(key: str, stage_name: str) -> bool:
    """Return whether the setting `key` can affect the output of search, train or adapt, also through an earlier one."""
    if stage_name == "search" and key == "train.steps":
        return False
    return stage_name == "adapt" or _is_in_sections(key, SOURCE_STAGE_KEYS)


def _is_in_sections(key: str, prefixes: Iterable[str]) -> bool:
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def _find_unused_settings(config: Config, plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield (key or section, reason) for the settings that the command never reads."""
    for group, name, _ in config.get_components():
        if group is not BACKBONES and group.is_builtin(name):
            yield group.options_key, f"{group.name_key} is {name}, and options are for plugins"
    if config.model.backbone not in RESNET_NAMES:
        yield from _pair_with_reason(f"model.backbone is {config.model.backbone}, not a ResNet", *RESNET_KEYS)
    if not plan.takes_time_budget or not {"train", "adapt"} & set(plan.stages):
        yield "minutes", "only run, train and adapt take a time budget"
    if config.loss.name == "none":
        yield "loss.weight", "loss.name is none"
    if not config.loss.triplet_weight:
        yield "loss.triplet_margin", "loss.triplet_weight is 0"
    yield from _find_unused_source_settings(config, plan)
    if "adapt" in plan.stages:
        yield from _find_unused_adapt_settings(config, plan)
    else:
        yield from _pair_with_reason("this command does not adapt", "adapt", "evaluate.target_statistics")
    if "model_search" in plan.stages:
        yield "search.steps", "the starting model scores the policies, and no child model is trained"
    if not {"search", "model_search"} & set(plan.stages):
        yield "search", "this command does not search for a policy"
    elif config.search.objective == "original" and not plan.varies_methods:
        yield "search.margin", "search.objective is original"
    if not plan.has_source:
        yield from _pair_with_reason("no --source is given", "data.source_pattern", "data.source_layout")
    if not plan.has_target:
        yield from _pair_with_reason("no --target is given", "data.target_pattern", "data.target_layout")
    if not plan.has_test_split:
        yield "evaluate", "nothing is scored, for lack of a labelled query and gallery"


def _find_unused_source_settings(config: Config, plan: Plan) -> Iterator[tuple[str, str]]:
    if "search" in plan.stages and "train" not in plan.stages:
        yield from _pair_with_reason("the child model trains for search.steps", "train.steps", "train.min_epochs")
    elif "train" not in plan.stages:
        has_source_batches = plan.has_source and config.adapt.source_batch > 0
        keys = ["loss", *(f"train.{name}" for name in type(config.train).model_fields)]
        unused_keys = [key for key in keys if not (has_source_batches and key in SOURCE_BATCH_KEYS)]
        yield from _pair_with_reason("this command does not train on a source", *unused_keys)
    unused_by_circle = {
        "pair": ["class_margin"],
        "class": ["pair_margin"],
        "none": ["class_margin", "pair_margin", "circle_weight", "circle_scale"],
    }
    circle = config.loss.circle
    yield from _pair_with_reason(f"loss.circle is {circle}", *(f"loss.{name}" for name in unused_by_circle[circle]))


def _find_unused_adapt_settings(config: Config, plan: Plan) -> Iterator[tuple[str, str]]:
    adapt = config.adapt
    method_keys = {key for keys in KEYS_BY_METHOD.values() for key in keys}
    unused_keys = sorted(method_keys - set(KEYS_BY_METHOD.get(adapt.method, ())))
    yield from _pair_with_reason(f"adapt.method is {adapt.method}", *unused_keys)
    if adapt.round_steps:
        yield "adapt.steps", "adapt.round_steps gives the length of each round"
    if not plan.has_source and adapt.source_batch:
        yield "adapt.source_batch", "no --source is given"
    if not (plan.has_source and adapt.source_batch):
        yield "adapt.source_weight", "adaptation has no source batches"
    if not plan.has_policy:
        yield from _pair_with_reason("no --policy is given", "adapt.transfer", "adapt.policy_share")
    if not adapt.exemplar and adapt.method == "camera_aware":
        yield from _pair_with_reason(
            "adapt.exemplar is false", "adapt.exemplar_temperature", "adapt.proxies.exemplar_weight"
        )
    if not adapt.camera:
        yield from _pair_with_reason("adapt.camera is false", "adapt.proxies.camera_weight", "adapt.paper.style")
    if not adapt.neighbourhood:
        names = "clusters", "proxies.instances", "proxies.hard_negatives", "paper.neighbours", "paper.neighbours_from"
        yield from _pair_with_reason("adapt.neighbourhood is false", *(f"adapt.{name}" for name in names))
    if not (adapt.camera or adapt.neighbourhood):
        yield "adapt.proxies.temperature", "adapt.camera and adapt.neighbourhood are false"


def _pair_with_reason(reason: str, *keys: str) -> Iterator[tuple[str, str]]:
    return ((key, reason) for key in keys)
