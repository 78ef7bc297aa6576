"""The workloads of tools/benchmark.py. `prepare_reid` and `prepare_baseline` warm up, and return the task to time."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import conventional
import numpy as np
import torch

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy
from reid.augment.ready import read_policy
from reid.data.crop_table import CropTable
from reid.data.readers import read_dataset
from reid.data.store import decode_pixels, get_inference_batch_size
from reid.data.synthetic import SOURCE_CAMERAS, generate_domain
from reid.evaluation.diagnostics import CLUSTERING
from reid.evaluation.embeddings import Embeddings
from reid.evaluation.ranking import FeatureSet
from reid.evaluation.scores import Evaluator
from reid.models.embedding import embed_files
from reid.neighbours import jaccard
from reid.neighbours.index import compute_recall
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.index_directory import load_index, save_index
from reid.run import builders
from reid.run.file_names import CHECKPOINT_FILE
from reid.run.job import Job
from reid.run.preparation import open_job
from reid.run.stages import should_compile, train_policy_evaluator
from reid.training.method import Method
from reid.training.schedule import Schedule
from reid.training.step import build_forward, build_optimizer, train_step

Task = Callable[[], Any]
BATCH_SIZE = 64
WARMUP_BATCH_COUNT = 3
CAMERA_COUNT = 6
IMAGES_PER_IDENTITY = 20
MARKET_COUNTS = (3368, 15913, 750)  # Market-1501's queries, gallery images and test identities


@dataclass(frozen=True)
class WorkloadOptions:
    recipe: str
    scale: float
    directory: Path


def generate_features(image_count: int, feature_dim: int, identity_count: int, seed: int = 0) -> FeatureSet:
    """Return unit features with a network's decaying spectrum: an identity's centre, a camera's offset and noise.

    The centres and offsets do not depend on `seed`.
    """
    fixed_rng, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    spectrum = ((1 + np.arange(feature_dim) / 20) ** -1).astype(np.float32)
    centres = fixed_rng.standard_normal((identity_count, feature_dim), dtype=np.float32)
    offsets = fixed_rng.standard_normal((CAMERA_COUNT, feature_dim), dtype=np.float32)
    ids, cameras = rng.integers(identity_count, size=image_count), rng.integers(CAMERA_COUNT, size=image_count)
    features = np.empty((image_count, feature_dim), dtype=np.float32)
    for rows in np.array_split(np.arange(image_count), 1 + image_count // 2000):
        noise = rng.standard_normal((len(rows), feature_dim), dtype=np.float32)
        block = (centres[ids[rows]] + 0.3 * offsets[cameras[rows]] + 0.9 * noise) * spectrum
        features[rows] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return FeatureSet(features, ids, cameras)


class Workload:
    typical_count, unit = 1, ""
    prepare_reid: Callable[[], Task]
    prepare_baseline: Callable[[], Task] | None = None

    def __init__(self, options: WorkloadOptions) -> None:
        self.options, self.exit_stack = options, ExitStack()
        self.item_count = max(1, round(self.typical_count * options.scale))

    @property
    def size_label(self) -> str:
        return f"{self.item_count:,} {self.unit}"

    def describe_result(self, result: Any) -> str:
        return ""


class ImageWorkload(Workload):
    unit = "images"

    @cached_property
    def data_directory(self) -> Path:
        directory = self.options.directory / "data"
        if not directory.exists():
            generate_domain(directory, SOURCE_CAMERAS, 64, 0, images_per_camera=4, seed=0)
        return directory

    @cached_property
    def job(self) -> Job:
        job_context = open_job(
            "benchmark",
            self.options.directory / "run",
            self.options.recipe,
            {"model.weights": "none", "search.steps": 1},
            stage_names=["search"],
            source=self.data_directory,
            target=self.data_directory,
        )
        return self.exit_stack.enter_context(job_context)

    @property
    def image_size(self) -> tuple[int, int]:
        return self.job.resolved_config.architecture.size

    def list_paths(self, image_count: int) -> list[str]:
        """Return `image_count` paths, repeating the generated images as needed."""
        return np.resize(read_dataset(self.data_directory).crops.paths, image_count).tolist()

    def add_synchronization(self, task: Task) -> Task:
        """Return a task that runs `task` and then waits for the device's queued kernels."""
        return lambda: (task(), torch.zeros(1, device=self.job.runtime.device).item())


class Decoding(ImageWorkload):
    typical_count = 3000

    def prepare_reid(self) -> Task:
        paths = self.list_paths(self.item_count)
        return partial(decode_pixels, paths, self.image_size, self.job.runtime.device, self.options.directory)

    def prepare_baseline(self) -> Task:
        batches = conventional.make_data_loader(self.list_paths(self.item_count), self.image_size, BATCH_SIZE)
        return partial(conventional.consume_batches, batches)


class Augmentation(ImageWorkload):
    """From decoded images to normalised tensors."""

    typical_count = 3200

    @property
    def policy(self) -> Policy:
        return read_policy("autoaugment-imagenet")

    def prepare_reid(self) -> Task:
        store, network, rng = self.job.target, builders.build_network(self.job), np.random.default_rng(0)
        augmenter, image_indices = Augmenter(self.policy), np.arange(self.item_count) % len(store)
        all_batches = np.split(image_indices, range(BATCH_SIZE, self.item_count, BATCH_SIZE))

        def augment_batches(batches: list[np.ndarray]) -> None:
            for indices in batches:
                network.normalize_images(augmenter.apply_policy(store.get_images(indices), rng))

        augment_batches(all_batches[:WARMUP_BATCH_COUNT])
        return self.add_synchronization(partial(augment_batches, all_batches))

    def prepare_baseline(self) -> Task:
        images = conventional.to_pillow(self.job.target.pixels.cpu().numpy(), self.item_count)
        return partial(
            conventional.consume_batches, conventional.make_data_loader(images, None, BATCH_SIZE, self.policy)
        )


class ColourAugmentation(Augmentation):
    policy = read_policy("colour")


class MixtureAugmentation(Augmentation):
    """A random policy from the search space, of the size that a search returns."""

    @property
    def policy(self) -> Policy:
        config = self.job.config
        proposal_count = config.search.keep * config.search.splits
        return builders.build_search_space(config).sample_policy(proposal_count, np.random.default_rng(0))


class SearchTrial(ImageWorkload):
    typical_count, unit = 4, "trials"

    def prepare_reid(self) -> Task:
        evaluator, rng = train_policy_evaluator(self.job, 0), np.random.default_rng(0)
        for path in self.job.directory.glob(CHECKPOINT_FILE.format("*")):
            path.unlink()  # otherwise the next measurement would resume from it
        space = builders.build_search_space(self.job.config)
        return lambda: [evaluator.compute_spread_cost(space.sample_policy(1, rng), rng) for _ in range(self.item_count)]


class SourceStep(ImageWorkload):
    typical_count, unit = 3, "steps"

    def build_method(self) -> Method:
        return builders.build_supervised_training(self.job, self.job.source, read_policy("colour"))

    def build_schedule(self) -> Schedule:
        return builders.build_source_schedule(self.job.config)

    def prepare_reid(self) -> Task:
        method, rng, schedule = self.build_method(), np.random.default_rng(0), self.build_schedule()
        batch_indices = method.begin_round(0, WARMUP_BATCH_COUNT + self.item_count, rng).batch_indices
        optimizer = build_optimizer(method, schedule)
        forward = build_forward(method, should_compile(self.job, schedule.step_count))

        def train_batches(batches: np.ndarray) -> None:
            for indices in batches:
                train_step(method.train(), optimizer, method.load_batch(indices, rng), forward)

        warmup_step_count = self.add_synchronization(partial(train_batches, batch_indices[:WARMUP_BATCH_COUNT]))
        warmup_step_count()
        return self.add_synchronization(partial(train_batches, batch_indices[WARMUP_BATCH_COUNT:]))

    def prepare_baseline(self) -> Task:
        batch_size = self.job.config.train.batch
        paths = self.list_paths(batch_size * (WARMUP_BATCH_COUNT + self.item_count))
        batches = conventional.make_data_loader(paths, self.image_size, batch_size, read_policy("colour"))
        network = builders.build_network(self.job)
        return self.add_synchronization(conventional.make_training_workload(network, batches, WARMUP_BATCH_COUNT))


class AdaptationStep(SourceStep):
    prepare_baseline = None

    def build_method(self) -> Method:
        return builders.build_adaptation(self.job, builders.build_network(self.job), Policy(), Policy())

    def build_schedule(self) -> Schedule:
        return builders.build_adaptation_schedule(self.job.config)


class Embedding(ImageWorkload):
    typical_count, uses_bf16 = 256, False

    def prepare_reid(self) -> Task:
        runtime, paths = self.job.runtime, self.list_paths(self.item_count)
        network = builders.build_network(self.job).to_device(runtime.device, self.uses_bf16 and runtime.bf16)
        network = network.fuse_for_inference()
        embed_files(network, paths[: get_inference_batch_size(runtime.device)])
        return self.add_synchronization(partial(embed_files, network, paths))

    def prepare_baseline(self) -> Task:
        batches = conventional.make_data_loader(self.list_paths(self.item_count), self.image_size, BATCH_SIZE)
        return self.add_synchronization(conventional.make_embedding_workload(builders.build_network(self.job), batches))


class Bf16Embedding(Embedding):
    uses_bf16, prepare_baseline = True, None


class Evaluation(Workload):
    """Scoring at Market-1501's size. The scale multiplies the number of query-gallery pairs."""

    rerank = False

    def __init__(self, options: WorkloadOptions) -> None:
        super().__init__(options)
        scaled_counts = (round(count * options.scale**0.5) for count in MARKET_COUNTS)
        self.query_count, self.gallery_count, self.identity_count = scaled_counts

    @property
    def size_label(self) -> str:
        return f"{self.query_count:,} x {self.gallery_count:,}"

    def generate_feature_sets(self) -> tuple[FeatureSet, FeatureSet]:
        query = generate_features(self.query_count, 2048, self.identity_count, seed=0)
        gallery = generate_features(self.gallery_count, 2048, self.identity_count, seed=1)
        return query, gallery

    def prepare_reid(self) -> Task:
        return partial(Evaluator(rerank=self.rerank), *self.generate_feature_sets())

    def prepare_baseline(self) -> Task:
        return partial(conventional.compute_mean_average_precision, *self.generate_feature_sets())


class Reranking(Evaluation):
    rerank, prepare_baseline = True, None


class Clustering(Workload):
    typical_count, unit = 50_000, "x 512"

    def prepare_reid(self) -> Task:
        feature_set = generate_features(self.item_count, 512, max(2, self.item_count // IMAGES_PER_IDENTITY))
        find_knn = jaccard.find_knn

        def find_knn_and_record_recall(features: torch.Tensor, neighbour_count: int) -> np.ndarray:
            neighbours = find_knn(features, neighbour_count)
            sample_rows = np.arange(0, self.item_count, 1 + self.item_count // 250)
            similarities = features[sample_rows] @ features.T
            exact_neighbours = similarities.topk(neighbour_count + 1).indices[:, 1:]  # column 0 is the row itself
            self.recall = compute_recall(neighbours[sample_rows], exact_neighbours.numpy())
            return neighbours

        jaccard.find_knn = find_knn_and_record_recall
        return partial(CLUSTERING, torch.from_numpy(feature_set.features), feature_set.cameras)

    def describe_result(self, result: np.ndarray) -> str:
        return f"neighbour recall {self.recall:.3f}; {result.max() + 1:,} clusters"


class Matching(Workload):
    """200 queries, one at a time, against a stored index."""

    typical_count, unit = 100_000, "x 512, 200 queries"

    def prepare_reid(self) -> Task:
        identity_count = max(2, self.item_count // IMAGES_PER_IDENTITY)
        features = generate_features(self.item_count, 512, identity_count, seed=0).features
        queries = generate_features(200, 512, identity_count, seed=1).features
        self.exact_neighbours = (torch.from_numpy(queries) @ torch.from_numpy(features).T).topk(10).indices.numpy()
        crops = CropTable.from_columns(np.arange(self.item_count).astype(str))
        embeddings = Embeddings(features, crops, "", np.ones(self.item_count))
        index_directory = self.options.directory / f"index-{self.item_count}"
        save_index(GalleryIndex.from_embeddings(embeddings), index_directory)
        gallery = load_index(index_directory)
        return lambda: np.concatenate([gallery.search(query[None], 10)[1] for query in queries])

    def describe_result(self, result: np.ndarray) -> str:
        return f"recall@10 {compute_recall(result, self.exact_neighbours):.3f}"


WORKLOADS: dict[str, type[Workload]] = {
    "decoding": Decoding,
    "autoaugment": Augmentation,
    "colour-policy": ColourAugmentation,
    "mixture-policy": MixtureAugmentation,
    "search-trial": SearchTrial,
    "source-step": SourceStep,
    "adaptation-step": AdaptationStep,
    "embedding": Embedding,
    "embedding-bf16": Bf16Embedding,
    "evaluation": Evaluation,
    "re-ranking": Reranking,
    "clustering": Clustering,
    "matching": Matching,
}
