"""How far a model's trees can be trusted on new vectors, and so on new images.

Vectors must come in random order, since the parts that are compared are slices of them.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np

from tsvq_codec.codecs.tree import inspection
from tsvq_codec.limits import MAX_TREE_LEAVES
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.lloyd import lloyd, nearest, nearest_distortion
from tsvq_codec.trees.pruning import nest, prune
from tsvq_codec.trees.tree import Nodes, RateKind, Reals, Tree, Vectors
from tsvq_codec.vectors.background import Padding, Pixels

_MOST_TREES = 3
_MOST_COMPONENTS = 1 << 21  # of one tree's vectors
_MORE = 4  # times the model's own training vectors
_WORTHWHILE_DB = 0.1
_LEAST_VECTORS = 3000
_CURVE_POINTS = 6
_FEW_A_LEAF = 16  # vectors, where the curve starts: there the excess stands well above the noise
_EXPONENTS = np.arange(0.25, 1.51, 0.05)
_VECTORS_A_CODEWORD = 64  # for Lloyd iteration, at least
_LLOYD_PRODUCTS = 1 << 30  # in one iteration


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
    counts = [sum(count for count, _ in parts) for parts in by_tree]
    bits = np.multiply(counts, [tree.entropy for _, tree in trees])
    enough = [sum(len(kept) for _, kept in parts) >= _LEAST_VECTORS for parts in by_tree]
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
        recipe = Recipe("entropy", tree.rate, len(tree.leaves), slopes[number])
    else:
        recipe = Recipe.like(tree, training)
    curve = learning_curve(recipe, training, held_out)
    trained_on = max(int(tree.counts[0]), 1)
    gain = decibels(curve.at(trained_on), curve.at(_MORE * trained_on))
    # A model that `prune` made has lost the figure from which drift is measured.
    reference = model.facts.get("nearest_distortion")
    if isinstance(reference, list):
        reference = reference[number] if number < len(reference) else None
    is_known = isinstance(reference, float) and reference >= 0
    return {
        "leaves": len(tree.leaves),
        "training_vectors": trained_on,
        "learning_curve": asdict(curve)
        | {"gain_db": gain, "more_would_help": gain > _WORTHWHILE_DB},
        "stability": stability(recipe, training, held_out),
        "drift": drift(tree, vectors, cast(float, reference)) if is_known else None,
        "search_loss": search_loss(tree, training, held_out),
    }


@dataclass(frozen=True)
class Recipe:
    """Grows trees like a given one, all pruned at one slope, so that they can be compared."""

    by: RateKind  # by "entropy", the splits too weigh entropy at the slope
    depth: float
    leaves: int
    slope: float = 0.0

    @classmethod
    def like(cls, tree: Tree, vectors: Vectors) -> "Recipe":
        """By depth, with the slope at which these vectors give the tree's rate."""
        recipe = cls("depth", tree.rate, len(tree.leaves))
        nesting = nest(recipe._overgrown(vectors), "depth")
        last = np.count_nonzero(
            (nesting.rates <= 1.001 * tree.rate) & (nesting.splits < recipe.leaves)
        )
        around = nesting.slopes[max(last - 1, 1) : last + 1]
        slope = float(np.exp(np.log(around).mean())) if len(around) else 0.0
        return replace(recipe, slope=slope)

    def _overgrown(self, vectors: Vectors) -> Tree:
        leaves = min(4 * self.leaves, MAX_TREE_LEAVES)
        if self.by == "entropy":
            return grow(vectors, slope=self.slope, max_leaves=leaves, min_cell=2)
        return grow(vectors, rate=1.3 * self.depth + 1, max_leaves=leaves, min_cell=2)

    def tree(self, vectors: Vectors) -> Tree:
        return prune(self._overgrown(vectors), slope=self.slope, by=self.by)

    def held_out(self, tree: Tree, vectors: Vectors) -> tuple[float, float]:
        """Distortion and rate."""
        leaves = tree.search(vectors)
        bits = tree.depths if self.by == "depth" else np.log2(tree.counts[0] / tree.counts)
        return _distortion(vectors, tree.codewords[leaves]), float(bits[leaves].mean())


@dataclass(frozen=True)
class LearningCurve:
    """Held-out distortion is about limit + scale * vectors ** -exponent."""

    vectors: list[int]
    distortions: list[float]
    limit: float
    scale: float
    exponent: float

    @classmethod
    def fit(cls, vectors: list[int], distortions: list[float]) -> "LearningCurve":
        """Small trees scatter most, so a point counts by the root of its vectors."""
        sizes, values = np.array(vectors, np.float64), np.array(distortions)
        weights = sizes**0.5
        fits = [(math.inf, float(np.average(values, weights=sizes)), 0.0, 0.0)]
        for exponent in _EXPONENTS:
            terms = sizes**-exponent
            scale, limit = np.polyfit(terms, values, 1, w=weights)
            if scale > 0 and limit >= 0:
                miss = float(np.square(weights * (limit + scale * terms - values)).sum())
                fits.append((miss, float(limit), float(scale), round(float(exponent), 2)))
        return cls(vectors, distortions, *min(fits)[1:])

    def at(self, vectors: float) -> float:
        return float(self.limit + self.scale * vectors**-self.exponent)


def learning_curve(recipe: Recipe, training: Vectors, held_out: Vectors) -> LearningCurve:
    """Each tree's distortion is moved, along the recipe's slope, to the rate of the last."""
    fewest = min(_FEW_A_LEAF * recipe.leaves, len(training) // 32)
    sizes = np.geomspace(fewest, len(training), _CURVE_POINTS).round().astype(int).tolist()
    points, repeats = [], 12 if recipe.leaves <= 64 else 4
    for size in sizes:
        starts = range(0, len(training) - size + 1, size)[:repeats]
        trees = (recipe.tree(training[start : start + size]) for start in starts)
        points.append(np.mean([recipe.held_out(tree, held_out) for tree in trees], axis=0))
    distortions, rates = np.transpose(points)
    return LearningCurve.fit(sizes, (distortions + recipe.slope * (rates - rates[-1])).tolist())


def stability(recipe: Recipe, training: Vectors, held_out: Vectors) -> dict[str, Any]:
    """How far two trees, from disjoint halves of the vectors, disagree.

    `moved` is the share of held-out vectors whose two codewords lie more than `epsilon` apart.
    """
    half = len(training) // 2
    first, second = recipe.tree(training[:half]), recipe.tree(training[half : 2 * half])
    (one, rate), (other, other_rate) = (recipe.held_out(tree, held_out) for tree in (first, second))
    epsilon = math.sqrt((one + other) / 2) / 2
    apart = first.codewords[first.search(held_out)] - second.codewords[second.search(held_out)]
    moved = float(np.mean(np.linalg.norm(apart, axis=1) > epsilon))
    gap = decibels(one + abs(other - one + recipe.slope * (other_rate - rate)), one)
    leaves = len(first.leaves), len(second.leaves)
    return {"vectors": half, "leaves": leaves, "epsilon": epsilon, "moved": moved, "gap_db": gap}


def drift(tree: Tree, vectors: Vectors, training_distortion: float) -> dict[str, Any]:
    """Errors by nearest codeword. They differ by at most the Wasserstein-2 distance of the sets."""
    new = math.sqrt(nearest_distortion(tree.codewords[tree.leaves], vectors))
    old = math.sqrt(training_distortion)
    return {"training_error": old, "new_error": new, "distance": abs(new - old)}


def search_loss(tree: Tree, training: Vectors, held_out: Vectors) -> dict[str, Any]:
    """The tree, or as large a subtree as the vectors allow, against as many free codewords.

    Both sets of codewords are fitted to `training`, so that drift plays little part.
    """
    k = training.shape[1]
    affordable = math.isqrt(_LLOYD_PRODUCTS // (_VECTORS_A_CODEWORD * k))
    size = max(1, min(len(tree.leaves), len(training) // _VECTORS_A_CODEWORD, affordable))
    tree, most = tree.first(size - 1), _LLOYD_PRODUCTS // (size * k)
    training, held_out = training[:most], held_out[:most]
    words, cells = tree.codewords.astype(np.float64), tree.search(training)
    counts = np.bincount(cells, minlength=len(words))
    sums = np.column_stack([np.bincount(cells, part, len(words)) for part in training.T])
    words[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    iterations = min(200, 10 * most // len(training))
    free, _ = lloyd(words[tree.leaves], training, iterations)
    descended, searched = tree.search(held_out), nearest(free, held_out)
    by_tree = _distortion(held_out, words[descended])
    by_lloyd = _distortion(held_out, free[searched])
    return {
        "codewords": size,
        "tree_distortion": by_tree,
        "lloyd_distortion": by_lloyd,
        "loss_db": decibels(by_tree, by_lloyd),
        "tree_entropy": _entropy(descended),  # bits a vector; full search usually spends more
        "lloyd_entropy": _entropy(searched),
    }


def decibels(larger: float, smaller: float) -> float:
    return 10 * math.log10(max(larger, 1e-12) / max(smaller, 1e-12))


def _distortion(vectors: Vectors, codewords: Vectors | Reals) -> float:
    return float(np.square(vectors - codewords, dtype=np.float64).sum() / len(vectors))


def _entropy(indices: Nodes) -> float:
    shares = np.unique(indices, return_counts=True)[1] / len(indices)
    return float(shares @ np.log2(1 / shares))
