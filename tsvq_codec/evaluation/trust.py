"""Applies the theory to a model's busiest trees, on the vectors of sampled images."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tsvq_codec.codecs.tree import inspection
from tsvq_codec.evaluation import theory
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.tree import Tree, Vectors
from tsvq_codec.vectors.background import Padding, Pixels

_MOST_TREES = 3
_MOST_COMPONENTS = 1 << 21  # of one tree's vectors
_MORE = 4  # times the model's own training vectors
_WORTHWHILE_DB = 0.1


def draw_vectors(
    model: Model, pixels: Pixels, padding: Padding, rate: float, share: float, seed: int
) -> list[tuple[int, Vectors]]:
    """For each tree: how many vectors a group gives it, and this share of the most it may keep."""
    rng, drawn = np.random.default_rng(seed), []
    for vectors in inspection.sample_vectors(pixels, padding, model, rate):
        most = int(share * _MOST_COMPONENTS) // vectors.shape[1]
        kept = rng.choice(len(vectors), min(most, len(vectors)), replace=False, shuffle=False)
        drawn.append((len(vectors), vectors[kept]))
    return drawn


def check_model(
    model: Model, drawn: Sequence[list[tuple[int, Vectors]]], seed: int, threads: int
) -> list[dict[str, Any]]:
    """For the trees that spend the most bits on the sample, and have enough vectors."""
    trees, by_tree = inspection.trees(model), list(zip(*drawn, strict=True))
    bits = np.array(
        [
            tree.entropy * sum(count for count, _ in parts)
            for (_, tree), parts in zip(trees, by_tree, strict=True)
        ]
    )
    enough = [sum(len(kept) for _, kept in parts) >= theory.LEAST_VECTORS for parts in by_tree]
    busiest = [index for index in np.argsort(-bits, kind="stable") if bits[index] and enough[index]]

    def check(index: int) -> dict[str, Any]:
        vectors = np.concatenate([kept for _, kept in by_tree[index]])
        vectors = vectors[np.random.default_rng(seed).permutation(len(vectors))]
        label, tree = trees[index]
        fields = {"tree": label, "share_of_bits": float(bits[index] / bits.sum())}
        return fields | _check_tree(model, index, tree, vectors)

    return thread_map(check, busiest[:_MOST_TREES], threads)


def _check_tree(model: Model, number: int, tree: Tree, vectors: Vectors) -> dict[str, Any]:
    held_out, training = np.split(vectors, [len(vectors) // 3])
    if slopes := inspection.slopes(model):
        recipe = theory.Recipe("entropy", tree.rate, len(tree.leaves), slopes[number], biased=True)
    else:
        recipe = theory.Recipe.like(tree, "depth", training)
    curve = theory.learning_curve(recipe, training, held_out)
    trained_on = max(int(tree.counts[0]), 1)
    gain = theory.decibels(curve.at(trained_on), curve.at(_MORE * trained_on))
    # A model that `prune` made has lost the figure from which drift is measured.
    reference = model.facts.get("nearest_distortion")
    if isinstance(reference, list):
        reference = reference[number] if number < len(reference) else None
    drift = None
    if isinstance(reference, float) and reference >= 0:
        drift = asdict(theory.drift(tree, vectors, reference))
    return {
        "leaves": len(tree.leaves),
        "training_vectors": trained_on,
        "learning_curve": asdict(curve)
        | {"gain_db": gain, "more_would_help": gain > _WORTHWHILE_DB},
        "stability": asdict(theory.stability(recipe, training, held_out)),
        "drift": drift,
        "search_loss": asdict(theory.search_loss(tree, training, held_out)),
    }
