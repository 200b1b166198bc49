"""Float and 32-bit pixels against the same series in 16 bits: bytes, and CPU time on one thread."""

import time

import numpy as np
from numpy.typing import NDArray
from workbench import ct_slices

import tsvq_codec

_ROUNDS = 5


def cost(pixels: NDArray[np.generic]) -> tuple[int, float, float]:
    """The bytes, and the seconds to encode and to decode."""
    start = time.process_time()
    data = tsvq_codec.encode(pixels, threads=1)
    middle = time.process_time()
    decoded = tsvq_codec.decode(data, threads=1)
    end = time.process_time()
    assert decoded.tobytes() == pixels.tobytes()
    return len(data), middle - start, end - middle


def main() -> None:
    counts = ct_slices()[1][:12]
    rng = np.random.default_rng(0)
    slopes, noise = 1 + rng.random((len(counts), 1, 1)), rng.random(counts.shape)
    series = {
        "int16": counts,
        "rescaled, float32": (counts * 0.731 - 3.3).astype(np.float32),
        "rescaled, float64": counts * 0.731 - 3.3,
        "a slope for each slice, float32": (counts * slopes).astype(np.float32),
        "times 1,001, int32": counts.astype(np.int32) * 1001,
        "all values differ, float32": (counts + noise).astype(np.float32),
        "all values differ, float64": counts + noise,
    }
    costs = np.min([[cost(pixels) for pixels in series.values()] for _ in range(_ROUNDS)], axis=0)
    print(f"{'Over the series in int16':34}  bytes encode decode")
    for name, (size, encoding, decoding) in zip(series, costs / costs[0], strict=True):
        print(f"{name:34}{size:7.3f}{encoding:7.2f}{decoding:7.2f}")


if __name__ == "__main__":
    main()
