# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
"""A network of one hidden layer that goes on learning from the coefficients that it codes.

It runs on the lossless codec's integer layers, and keeps its weights as floats between lessons.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.lossless.layout import OwnFloats, OwnShorts
from cython.cimports.tsvq_codec.codecs.lossless.network_kernel import rectify, run_layer

from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)

FLAG_CONTEXTS = CONTEXTS
LARGEST_WEIGHT = cython.declare(Float, 32767.0 / 16384)


def dimensions(referring: bool) -> tuple:
    """The numbers of inputs and of outputs."""
    if referring:
        return FEATURES, OUTPUTS
    return OWN_FEATURES, OWN_OUTPUTS


@cython.cfunc
@cython.nogil
def _correlate(
    out: OwnFloats, slopes: OwnShorts, count: Index, inputs: OwnShorts, input_count: Index
) -> cython.void:
    """The sum over a lesson of each row of slopes times each row of inputs."""
    k: Index
    i: Index
    j: Index
    for k in range(0, count, 4):
        for i in range(input_count):
            a: int32_t = 0
            b: int32_t = 0
            c: int32_t = 0
            d: int32_t = 0
            for j in range(LESSON):  # vectorised
                value: int16_t = inputs[i * LESSON + j]
                a += value * slopes[k * LESSON + j]
                b += value * slopes[(k + 1) * LESSON + j]
                c += value * slopes[(k + 2) * LESSON + j]
                d += value * slopes[(k + 3) * LESSON + j]
            out[k * input_count + i], out[(k + 1) * input_count + i] = a, b
            out[(k + 2) * input_count + i], out[(k + 3) * input_count + i] = c, d


@cython.final
@cython.cclass
class Network:
    """Each unit, and then each output, has a bias and a weight for each of its inputs.

    `chances` are those of the flags of the planes that it codes. After each chunk that it learns
    from, it passes over one for every `pace` lessons so far.
    """

    def __init__(
        self, weights: np.ndarray, chances: np.ndarray, referring: bool, pace: Index
    ) -> None:
        self._inputs, self._outputs = dimensions(referring)
        self._units, rest = divmod(len(weights) - self._outputs, self._inputs + 1 + self._outputs)
        if rest or self._units not in range(4, MOST_UNITS + 1, 4) or len(chances) != CONTEXTS:
            raise FormatError("damaged model: a network has the wrong size")
        self.weights, self.chances = weights.copy(), chances.astype(np.int32) << 8
        self._pace = pace
        self._squares, self._slopes = np.zeros((2, len(weights)), np.float32)
        self._rounded = np.empty(len(weights), np.int16)
        self.rate = 3.0 / 2048
        self._memory = bytearray(cython.sizeof(Lesson) + 64)
        self._lesson = cython.cast(cython.pointer[Lesson], aligned(self._memory))
        j: Index
        for j in range(LESSON):
            self._lesson.features[0][j] = self._lesson.units[0][j] = 1024
        self._round()

    def run(self, lanes: cython.pointer[Lanes]) -> cython.void:
        first = cython.address(self._rounded[0])
        second = first + self._units * (self._inputs + 1)
        chunk: Index
        for chunk in range(lanes.chunks):
            hidden: OwnShorts = lanes.units[chunk]
            features: OwnShorts = lanes.features[0] + CHUNK * chunk
            run_layer(hidden, features, PITCH, self._inputs, first, self._units)
            rectify(hidden, self._units)
            run_layer(lanes.outputs[chunk][0], hidden, CHUNK, self._units, second, self._outputs)

    def observe(self, lanes: cython.pointer[Lanes], symbols: Symbols) -> cython.void:
        """Add the coded lanes to the lesson, if it is their turn, and learn it once it is full."""
        chunk: Index
        k: Index
        for chunk in range(lanes.chunks):
            if self._wait:
                self._wait -= 1
                continue
            self._wait = self._lessons // self._pace
            for k in range(self._inputs):
                features = lanes.features[k] + CHUNK * chunk
                memcpy(self._lesson.features[1 + k] + self._filled, features, 2 * CHUNK)
            unused: Index = CHUNK * (chunk + 1) - lanes.count
            for k in range(self._units):
                units = lanes.units[chunk] + CHUNK * k
                memcpy(self._lesson.units[1 + k] + self._filled, units, 2 * CHUNK)
                if unused > 0:
                    memset(self._lesson.units[1 + k] + self._filled + CHUNK - unused, 0, 2 * unused)
            symbols.slopes(lanes, chunk, self._lesson.by_outputs[0] + self._filled)
            self._filled = (self._filled + CHUNK) % LESSON
            if self._filled == 0:
                self._find_slopes()
                self._learn()

    def _find_slopes(self) -> cython.void:
        """Of the lesson's code length by each weight."""
        backwards: OwnShorts = self._lesson.backwards
        sums: OwnShorts = self._lesson.sums
        units: Index = self._units
        outputs: Index = self._outputs
        second: Index = units * (self._inputs + 1)
        chunk: Index
        j: Index
        unit: Index
        k: Index
        for unit in range(units):
            backwards[unit * (outputs + 1)] = outputs // 2  # since each product is rounded down
            for k in range(outputs):
                weight: int16_t = self._rounded[second + k * (units + 1) + 1 + unit]
                backwards[unit * (outputs + 1) + 1 + k] = weight
        for chunk in range(LESSON // CHUNK):
            start: Index = CHUNK * chunk
            run_layer(sums, self._lesson.by_outputs[0] + start, LESSON, outputs, backwards, units)
            for unit in range(units):
                for k in range(CHUNK):
                    active: int16_t = -(self._lesson.units[1 + unit][start + k] > 0)
                    self._lesson.by_units[unit][start + k] = sums[CHUNK * unit + k] & active
        for k in range(outputs):
            for j in range(LESSON):
                self._lesson.by_outputs[k][j] = (self._lesson.by_outputs[k][j] + 4) >> 3
        slopes = cython.address(self._slopes[0])
        _correlate(
            slopes, self._lesson.by_units[0], units, self._lesson.features[0], self._inputs + 1
        )
        _correlate(
            slopes + second, self._lesson.by_outputs[0], outputs, self._lesson.units[0], units + 1
        )

    def _learn(self) -> cython.void:
        """One step of RMSProp."""
        self._lessons += 1
        newest: Float = cython.cast(Float, 1) / min(self._lessons, 256)
        weights: OwnFloats = cython.address(self.weights[0])
        slopes: OwnFloats = cython.address(self._slopes[0])
        squares: OwnFloats = cython.address(self._squares[0])
        rate: Float = self.rate
        one: Float = 1
        least: Float = 1 << 30
        k: Index
        for k in range(self.weights.shape[0]):  # vectorised
            # The 1 keeps the running mean clear of subnormal numbers, which are slow.
            squares[k] += newest * (slopes[k] * slopes[k] + one - squares[k])
            weights[k] -= rate * slopes[k] / sqrtf(squares[k] + least)
        self._round()

    def _round(self) -> cython.void:
        """Hold the weights within range, and round them for the layers."""
        weights: OwnFloats = cython.address(self.weights[0])
        rounded: OwnShorts = cython.address(self._rounded[0])
        most: Float = LARGEST_WEIGHT
        k: Index
        for k in range(self.weights.shape[0]):  # vectorised
            weights[k] = clip(weights[k], -most, most)
            rounded[k] = cython.cast(int32_t, weights[k] * cython.cast(Float, 16384))
        second: Index = self._units * (self._inputs + 1)
        for k in range(self._units):
            rounded[k * (self._inputs + 1)] >>= 4
        for k in range(self._outputs):
            rounded[second + k * (self._units + 1)] >>= 4
