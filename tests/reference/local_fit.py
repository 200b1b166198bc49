"""The local fit of the exact codec's best effort, as docs/format/exact.md describes it."""

import numpy as np

F = np.float32


class LocalFit:
    """For one plane. `history` maps pairs of strips to sums; it is None for a first plane."""

    def __init__(self, rows, history):
        self.rows, self.history = rows, history
        self.cells = 8 * -(-rows // 32)
        self.weights, self.sums = np.zeros((19, self.cells), F), np.zeros((20, 20, self.cells), F)
        self.terms, self.bands = np.zeros((4, 20, 4 * self.cells), F), set()

    def predict(self, y, errors):
        return sum(self.weights[:, (self.rows - 1 - y) // 4] * errors, F(0))

    def observe(self, y, diagonal, terms):
        self.terms[diagonal % 4][:, self.rows - 1 - y] = terms
        self.bands.update((self.rows - 1 - y) // 32)

    def end_diagonal(self, diagonal):
        if diagonal % 4 < 3 or not self.bands:
            return
        pair, active = diagonal // 8, slice(8 * min(self.bands), 8 * max(self.bands) + 8)
        lanes = sum((terms[:, None] * terms for terms in self.terms), F(0))
        cells = (lanes[..., 0::4] + lanes[..., 1::4]) + (lanes[..., 2::4] + lanes[..., 3::4])
        self.sums[..., active] += (cells + 2**-20)[..., active]
        system = 1 / 32 * below(self.sums) + 18 / 32 * self.sums + 6 / 32 * above(self.sums)
        if self.history is not None:
            kept = self.history.setdefault(pair, np.zeros_like(self.sums))
            kept[..., active] = self.sums[..., active]
        self.sums[..., active] = system[..., active]
        if self.history and (ahead := self.history.get(pair + 1)) is not None:
            system += 5 / 16 * (ahead + below(ahead))

        system, weights = system[..., active], self.weights[:, active]
        for k in [*range(19)] * 2:
            reached = sum(weights * system[k, :19], F(0))
            change = (system[k, 19] - reached - 24 * weights[k]) / (system[k, k] + 24)
            weights[k] = np.clip(weights[k] + change, -4, 4)
        self.terms[:], self.bands = 0, set()


def below(sums):
    """Each cell's lower neighbour, or 0."""
    return np.pad(sums, ((0, 0), (0, 0), (1, 0)))[..., :-1]


def above(sums):
    return np.pad(sums, ((0, 0), (0, 0), (0, 1)))[..., 1:]
