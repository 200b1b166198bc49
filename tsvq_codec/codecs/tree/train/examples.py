"""Gathers what the predictors or the filters see in the closed loop, for fitting them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tsvq_codec.codecs.tree.closed_loop import STEPS, ClosedLoop
from tsvq_codec.codecs.tree.estimators import FixedWeights, Floats, Network
from tsvq_codec.codecs.tree.train.observer_kernel import Observer
from tsvq_codec.codecs.tree.train.sample import Window
from tsvq_codec.threads import thread_map


def gather_examples(
    networks: Sequence[Network],
    are_filters: bool,
    windows: Sequence[Window],
    code: Callable[[Window], ClosedLoop],
    most_numbers: float,
    rng: np.random.Generator,
    threads: int,
) -> list[Floats]:
    """For each network, an `Observer`'s rows for a random share of the blocks, in random order.

    The first network is for planes on their own, and the second, if any, for those of a series.
    """

    def kinds(window: Window, plane: int) -> list[int]:
        slices, channels = window.original.tile.shape[:2]
        if slices == 1 or len(networks) == 1:
            return [0]
        if plane >= channels:
            return [1]
        # The first slice of a series is coded as a single image is, so it teaches both filters.
        return [0, 1] if are_filters else [0]

    blocks = np.ones(len(networks))
    for window in windows:
        for plane, counts in enumerate(window.original.tile.hidden_counts):
            blocks[kinds(window, plane)] += np.count_nonzero(counts == 0)
    shares = most_numbers / blocks / [len(each.taps) + each.hidden.shape[1] for each in networks]
    generators = rng.spawn(len(windows))

    def observe(number: int) -> Iterator[tuple[int, Floats]]:
        window = windows[number]
        tile, closed_loop = window.original.tile, code(window)
        for plane, counts in enumerate(tile.hidden_counts):
            view: tuple[FixedWeights | Network, list[Floats]]
            view = closed_loop.filter_of(plane) if are_filters else closed_loop.predictor_of(plane)
            original = window.original.skewed(plane)
            for kind in kinds(window, plane):
                # Hidden pixels have no true values, so blocks with any are left out.
                chosen = (counts == 0) & (generators[number].random(counts.shape) < shares[kind])
                planes = view[1] if kind else view[1][:1]
                observer = Observer(tile.layout, counts, networks[kind], planes, not are_filters)
                yield kind, observer.observe(original, chosen, STEPS[window.step_code])

    found = thread_map(lambda number: list(observe(number)), range(len(windows)), threads)
    examples = []
    for wanted in range(len(networks)):
        parts = [rows for window in found for kind, rows in window if kind == wanted]
        rows = np.concatenate(parts) if parts else np.zeros((0, 1), np.float32)
        examples.append(rows[rng.permutation(len(rows))])
    return examples
