"""Construction of networks, methods and schedules from a job's settings. Their constructors never see a config."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from torch import nn

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy
from reid.config.plugins import LOSSES, METHODS
from reid.config.sections import Config, LossConfig, OptimizationConfig
from reid.data.store import LabelledStore
from reid.methods.adaptation import Adaptation, AdaptationSetup, Invariances
from reid.methods.camera_aware import CameraAware
from reid.methods.exemplar import Exemplar
from reid.methods.source_task import CircleLoss, PluginLoss, SourceTask, TripletLoss
from reid.methods.supervised import Supervised
from reid.models.backbones.base import Backbone
from reid.models.loading import replace_head
from reid.models.model_file import load_model
from reid.models.network import Network
from reid.neighbours.clusters import Clustering
from reid.neighbours.pseudo_labels import PseudoLabeller
from reid.run.job import Job
from reid.runtime.seeds import seed_torch
from reid.search.density_matching import DensityMatching
from reid.search.space import SearchSpace, parse_max_magnitudes
from reid.training.schedule import Schedule
from reid.utils.errors import ReidError

STEPS_PER_SOURCE_ROUND = 1000


def build_network(job: Job) -> Network:
    """Return a seeded new network on the job's device, with the starting weights if there are any."""
    with seed_torch(job.config.seed, "network"):
        network = Network(job.resolved_config.architecture)
    if job.weights:
        job.weights.load_into(network)
    return network.to_device(job.runtime.device, job.runtime.bf16)


def load_adaptation_network(job: Job, model_path: Path) -> Network:
    return _prepare_loaded_network(job, load_model(model_path))


def _prepare_loaded_network(job: Job, network: Network) -> Network:
    """Return `network` on the job's device. An imported head is replaced by that of the settings."""
    if network.has_imported_head:
        stored = network.architecture
        with seed_torch(job.config.seed, "head"):
            network = replace_head(network, replace(job.resolved_config.architecture, mean=stored.mean, std=stored.std))
    return network.to_device(job.runtime.device, job.runtime.bf16)


def build_clustering(config: Config) -> Clustering:
    clusters = config.adapt.clusters
    return Clustering(k1=clusters.k1, k2=clusters.k2, eps=clusters.eps, min_samples=clusters.min_samples)


def build_search_space(config: Config) -> SearchSpace:
    search = config.search
    return SearchSpace(parse_max_magnitudes(search.names), search.sub_policies, search.operations, search.spatial)


def build_search(config: Config) -> DensityMatching:
    return DensityMatching(
        build_search_space(config),
        objective=config.search.objective,
        sampler_name=config.search.sampler,
        split_count=config.search.splits,
        trial_count=config.search.trials,
        selection_count=config.search.keep,
        seed=config.seed,
    )


def build_source_schedule(config: Config) -> Schedule:
    return _build_schedule(config.train, round_count=1 + config.train.steps // STEPS_PER_SOURCE_ROUND)


def build_adaptation_schedule(config: Config) -> Schedule:
    return replace(_build_schedule(config.adapt, round_count=config.adapt.rounds), round_steps=config.adapt.round_steps)


def _build_schedule(settings: OptimizationConfig, round_count: int) -> Schedule:
    return Schedule(
        step_count=settings.steps,
        round_count=round_count,
        optimizer=settings.optimizer,
        learning_rate=settings.rate,
        head_rate_factor=settings.head_rate_factor,
        weight_decay=settings.weight_decay,
        warmup_fraction=settings.warmup,
        decay=settings.decay,
        layer_decay=settings.layer_decay,
    )


def build_supervised_training(
    job: Job, store: LabelledStore, policy: Policy, initial_network: Network | None = None
) -> Supervised:
    """Return the method that trains `initial_network`, or else a new network, on `store` under `policy`."""
    network = _prepare_loaded_network(job, initial_network) if initial_network else build_network(job)
    source_task, settings = build_source_task(job.config, network, store, policy), job.config.train
    method = Supervised(network, source_task, settings.batch, settings.norm_group).to(job.runtime.device)
    if initial_network and not initial_network.has_imported_head:
        source_task.imprint_weights(network)  # a random classifier would first undo what the head has learned
    return method


def build_source_task(config: Config, network: Network, store: LabelledStore, policy: Policy) -> SourceTask:
    with seed_torch(config.seed, "loss"):
        plugin_loss = _build_plugin_loss(config.loss, network.training_feature_dim, int(store.labels.max()) + 1)
    with seed_torch(config.seed, "classifier"):
        return SourceTask(
            network,
            store,
            Augmenter(policy, config.train.shift, config.train.erasing),
            instance_count=config.train.instances,
            label_smoothing=config.loss.label_smoothing,
            dropout=config.loss.dropout,
            circle_loss=_build_circle_loss(config.loss),
            triplet_loss=_build_triplet_loss(config.loss),
            plugin_loss=plugin_loss,
        )


def _build_circle_loss(settings: LossConfig) -> CircleLoss | None:
    if settings.circle == "none":
        return None
    is_pairwise = settings.circle == "pair"
    margin = settings.pair_margin if is_pairwise else settings.class_margin
    return CircleLoss(is_pairwise, settings.circle_weight, margin, settings.circle_scale)


def _build_triplet_loss(settings: LossConfig) -> TripletLoss | None:
    return TripletLoss(settings.triplet_weight, settings.triplet_margin) if settings.triplet_weight else None


def _build_plugin_loss(settings: LossConfig, feature_dim: int, class_count: int) -> PluginLoss | None:
    if settings.name == "none":
        return None
    module = LOSSES.load_factory(settings.name, settings.options)(feature_dim, class_count)
    if not isinstance(module, nn.Module):
        raise ReidError(f"loss.name {settings.name} must build a torch.nn.Module; got {type(module).__name__}.")
    return PluginLoss(settings.name, module, settings.weight)


def build_adaptation(job: Job, network: Network, source_policy: Policy, target_policy: Policy) -> Adaptation:
    """Return the method `adapt.method` for `network`. `source_policy` augments the source batches, if there are any."""
    settings, source_task = job.config.adapt, None
    _freeze_first_layers(network.backbone, settings.frozen_layers)
    if job.inputs.source and settings.source_batch:
        source_task = build_source_task(job.config, network, job.source, source_policy)
    setup = AdaptationSetup(
        network,
        job.target,
        Augmenter(target_policy, settings.shift, settings.erasing, settings.policy_share),
        step_count=settings.steps,
        batch_size=settings.batch,
        norm_group_size=settings.norm_group,
        norm_image_count=settings.norm_images,
        source=source_task,
        source_batch_size=settings.source_batch,
        source_weight=settings.source_weight,
    )
    with seed_torch(job.config.seed, "method"):
        return _build_method(job, setup).to(job.runtime.device)


def _freeze_first_layers(backbone: Backbone, layer_count: int) -> None:
    """Their BatchNorm statistics still follow the target."""
    layers = backbone.group_parameters_by_depth()
    if layer_count and layer_count >= len(layers):
        raise ReidError(f"adapt.frozen_layers must be below the backbone's {len(layers)} layers; got {layer_count}.")
    for parameter in chain.from_iterable(layers[:layer_count]):
        parameter.requires_grad_(False)


def _build_method(job: Job, setup: AdaptationSetup) -> Adaptation:
    settings = job.config.adapt
    invariances = Invariances(settings.exemplar, settings.camera, settings.neighbourhood)
    if settings.method == "camera_aware":
        proxies = settings.proxies
        return CameraAware(
            setup,
            invariances,
            PseudoLabeller(build_clustering(job.config), settings.clusters.rule),
            instance_count=proxies.instances,
            momentum=proxies.momentum,
            exemplar_temperature=settings.exemplar_temperature,
            proxy_temperature=proxies.temperature,
            hard_negative_count=proxies.hard_negatives,
            exemplar_weight=proxies.exemplar_weight,
            camera_weight=proxies.camera_weight,
            ema_span=proxies.teacher_span,
        )
    if settings.method == "exemplar":
        return Exemplar(
            setup,
            invariances,
            temperature=settings.exemplar_temperature,
            neighbour_count=settings.paper.neighbours,
            neighbourhood_start=settings.paper.neighbours_from,
            final_momentum=settings.paper.final_momentum,
            dropout=settings.paper.dropout,
            styled_images=job.inputs.styled_images if settings.paper.style == "auto" else None,
        )
    method = METHODS.load_factory(settings.method, settings.options)(setup)
    if not isinstance(method, Adaptation):
        raise ReidError(f"adapt.method {settings.method} must build a reid.Adaptation; got {type(method).__name__}.")
    return method
