"""Times `encode` and `decode` of arrays in two checkouts, side by side, for `releases.py`.

Each checkout runs this file as a worker. They take turns at every round trip, so that whatever else
the machine does hits both alike.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pydicom

ROUNDS = 5
Image = tuple[np.ndarray, int | None]  # pixels and their padding


def images_in(folder: Path) -> Iterator[Image]:
    """Each grey DICOM series below the folder, and then its first slice by itself."""
    for series in sorted({path.parent for path in folder.rglob("*.dcm")}):
        files = [pydicom.dcmread(path) for path in sorted(series.glob("*.dcm"))]
        first = files[0].pixel_array
        if first.ndim != 2:
            continue
        padding = files[0].get("PixelPaddingValue")
        if padding is not None:
            padding = int(np.array(padding).astype(first.dtype))
        if len(files) > 1 and len({file.SeriesInstanceUID for file in files}) == 1:
            yield np.array([file.pixel_array for file in files]), padding
        yield first, padding


def speed_ratios(checkouts: list[Path], images: list[Image], options: dict) -> np.ndarray:
    """The first checkout's CPU time over the second's: to encode, to decode, and for both.

    It is the median of the rounds for each image, and the geometric mean of the images.
    """
    with ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(checkout)) for checkout in checkouts]
        logs = []
        for pixels, padding in images:
            job = pixels, options | {"padding": padding}
            rounds = np.array([[_ask(worker, job) for worker in workers] for _ in range(ROUNDS)])
            logs.append(np.median(np.log(rounds[:, 0] / rounds[:, 1]), axis=0))
    return np.exp(np.mean(logs, axis=0))


def _start_worker(checkout: Path) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def _ask(worker: subprocess.Popen, job: tuple) -> list[float]:
    pickle.dump(job, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def _work() -> None:
    import tsvq_codec

    models = {}
    while sys.stdin.buffer.peek():
        pixels, options = pickle.load(sys.stdin.buffer)
        if (path := options.pop("model", None)) not in models:
            models[path] = path and tsvq_codec.Model.load(path)
        start = time.process_time()
        data = tsvq_codec.encode(pixels, model=models[path], threads=1, **options)
        middle = time.process_time()
        tsvq_codec.decode(data, model=models[path], threads=1)
        end = time.process_time()
        pickle.dump([middle - start, end - middle, end - start], sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _work()
