"""Draws a model: the top of each tree with its codewords, and its pruning curve."""

import numpy as np

from tsvq_codec.codecs.method import TREE
from tsvq_codec.codecs.tree import inspection
from tsvq_codec.errors import UsageError
from tsvq_codec.evaluation.pictures import COLOURS, Axes, new_figure, png, style_plot
from tsvq_codec.models.model import Model
from tsvq_codec.trees.pruning import nest
from tsvq_codec.trees.tree import Tree

_MOST_TREES = 4
_MOST_ENDS, _MOST_DEPTH = 24, 7  # of the part that is drawn


def draw_model(model: Model) -> bytes:
    """A PNG file. Of many trees, a few are drawn, from first to last."""
    if model.kind not in TREE.model_kinds:
        raise UsageError("only a model with residuals or pixels vectors has trees to draw")
    trees = inspection.trees(model)
    grown = [pair for pair in trees if len(pair[1].splits)] or trees
    chosen = np.unique(np.linspace(0, len(grown) - 1, _MOST_TREES).round().astype(int))
    figure = new_figure(1400, 40 + 440 * len(chosen))
    count = f": {len(chosen)} of its {len(trees)} trees" if len(trees) > 1 else ""
    figure.suptitle(f"{model.kind.capitalize()} model {model.id}{count}")
    rows = figure.subplots(len(chosen), 2, width_ratios=[5, 2], squeeze=False)
    for (left, right), index in zip(rows, chosen, strict=True):
        label, tree = grown[index]
        shape = tuple(model.arrays["block"].tolist())
        left.set_title(f"{label}: {len(tree.leaves):,} leaves, depth {tree.depths.max()}")
        _draw_tree(left, tree, shape, signed=model.kind != "pixels")
        _draw_curve(right, tree)
    return png(figure)


def _drawn_splits(tree: Tree) -> set[int]:
    """The nodes whose children are drawn: those that most vectors pass through."""
    nodes = tree.splits[tree.depths[tree.splits] < _MOST_DEPTH]
    order = np.lexsort((tree.depths[nodes], -tree.counts[nodes]))
    return set(nodes[order[: _MOST_ENDS - 1]].tolist())


def _draw_tree(axes: Axes, tree: Tree, shape: tuple[int, ...], signed: bool) -> None:
    from matplotlib.offsetbox import AnnotationBbox, OffsetImage

    opened, places = _drawn_splits(tree), {}
    ends: list[int] = []

    def place(node: int) -> float:
        if node in opened:
            child = int(tree.children[node])
            x = (place(child) + place(child + 1)) / 2
        else:
            x = float(len(ends))
            ends.append(node)
        places[node] = x, -int(tree.depths[node])
        return x

    place(0)
    words = tree.codewords[list(places)]
    low, high = float(words.min()), float(words.max()) + 1e-9
    reach = float(np.percentile(np.abs(words), 90)) + 1e-9
    low, high, colours = (-reach, reach, "RdBu_r") if signed else (low, high, "gray")
    below = tree.totals(tree.children == 0)
    for node, (x, y) in places.items():
        if node:
            parent_x, parent_y = places[int(tree.splits[(node - 1) // 2])]
            share = tree.counts[node] / tree.counts[0]
            axes.plot([parent_x, x], [parent_y, y], color="0.6", linewidth=0.5 + 7 * share)
        word = tree.codewords[node].reshape(shape)
        if word.size == 1:
            box = {"facecolor": "white", "edgecolor": "0.3", "pad": 2}
            axes.text(x, y, f"{word.item():.4g}", ha="center", va="center", size=7, bbox=box)
        else:
            icon = OffsetImage(word, zoom=18 / max(shape), cmap=colours, interpolation="nearest")
            icon.get_children()[0].set_clim(low, high)  # type: ignore[attr-defined]
            axes.add_artist(AnnotationBbox(icon, (x, y), pad=0.03))
        if node in ends and below[node] > 1:
            offset = {"xytext": (0, -19), "textcoords": "offset points"}
            axes.annotate(f"{below[node]:.0f}", (x, y), ha="center", size=7, color="0.3", **offset)
    deepest = min(y for _, y in places.values())
    axes.set(xlim=(-0.7, len(ends) - 0.3), ylim=(deepest - 0.8, 0.5), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    scale = f"{'Blue to red' if signed else 'Black to white'} is {low:.3g} to {high:.3g}. "
    axes.set_xlabel(
        f"{scale if words.shape[1] > 1 else ''}A line's width is its share of the vectors;"
        " a number underneath counts the leaves of a branch that is not drawn.",
        size=8,
    )


def _draw_curve(axes: Axes, tree: Tree) -> None:
    k = tree.codewords.shape[1]
    curves = {"Entropy-coded": nest(tree, "entropy"), "Raw paths": nest(tree)}
    for (label, nesting), colour in zip(curves.items(), COLOURS, strict=False):
        errors = 10 * np.log10(np.maximum(nesting.distortions / k, 1e-6))
        axes.plot(nesting.rates / k, errors, ".-", markersize=4, label=label, color=colour)
    style_plot(axes, "Bits a component", "Mean squared error (dB)")
    axes.set_title("Pruning curve")
    axes.legend(frameon=False)
