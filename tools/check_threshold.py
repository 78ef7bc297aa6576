"""Calibrate a threshold on half of a data set's test identities, and measure its false-match rate on the other half."""

import argparse

import numpy as np

from reid import Model
from reid.data.readers import read_dataset
from reid.evaluation.benchmark import get_test_sets
from reid.retrieval.threshold import find_threshold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a data set with a labelled query and gallery")
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()

    test_crops = read_dataset(arguments.data).crops.select_splits("query", "gallery")
    embeddings = Model(arguments.model).embed_crops(test_crops)
    identities = np.unique(embeddings.ids[embeddings.splits == "query"])
    for seed in range(arguments.splits):
        calibration_ids, held_out_ids = np.array_split(np.random.default_rng(seed).permutation(identities), 2)
        calibration_sets = get_test_sets(embeddings[np.isin(embeddings.ids, calibration_ids)])
        result = find_threshold(*calibration_sets, arguments.rate)
        query, gallery = get_test_sets(embeddings[np.isin(embeddings.ids, held_out_ids)])
        false_pair_similarities = (query.features @ gallery.features.T)[query.ids[:, None] != gallery.ids]
        held_out_rate = np.mean(false_pair_similarities >= result["threshold"])
        lower, upper = result["interval"]
        print(f"{result['threshold']:.3f} ({lower:.3f} to {upper:.3f}) gives {held_out_rate:.2%}")


if __name__ == "__main__":
    main()
