"""The local fit of the exact codec's best effort, as docs/format/lossless.md describes it."""

import numpy as np

F = np.float32
RIDGES = [12, 12, 16, 16, 24, 24, 32, 32, 32, 32, 40, 40, 48, 48, 24, 48, 48, 48, 48]


class LocalFit:
    """For one plane. `history` maps pairs of strips to sums; it is None for a first plane."""

    def __init__(self, rows, history):
        self.rows, self.history = rows, history
        self.cells = 8 * -(-rows // 32)
        self.weights, self.sums = np.zeros((19, self.cells), F), np.zeros((20, 20, self.cells), F)
        self.terms, self.bands = np.zeros((4, 20, 4 * self.cells), F), set()
        self.by_lane = np.zeros((19, self.cells, 4), F)

    def predict(self, y, errors):
        return sum(self.by_lane.reshape(19, -1)[:, self.rows - 1 - y] * errors, F(0))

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
            change = (system[k, 19] - reached - RIDGES[k] * weights[k]) / (system[k, k] + RIDGES[k])
            weights[k] = np.clip(weights[k] + change, -4, 4)
        own = self.weights
        for lane, share in enumerate((3 / 8, 1 / 8, 1 / 8, 3 / 8)):
            other = below(own) if lane < 2 else above(own)
            self.by_lane[:, active, lane] = (own + share * (other - own))[:, active]
        self.terms[:], self.bands = 0, set()


def below(values):
    """Each cell's lower neighbour, or 0."""
    return np.insert(values, 0, 0, axis=-1)[..., :-1]


def above(values):
    return below(values[..., ::-1])[..., ::-1]
