"""Reads compressed DICOM pixels in worker processes, since some decoders abort on bad input."""

import atexit
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tsvq_codec.formats.dicom.header import read_header
from tsvq_codec.formats.dicom.labels import decoded_as_rgb
from tsvq_codec.formats.image import Image, Unmodelled

WORKER = [sys.executable, "-P", "-m", "tsvq_codec.formats.dicom.plugin_worker"]

_idle: list[subprocess.Popen[bytes]] = []
os.register_at_fork(after_in_child=_idle.clear)


def decode_frames(image: Image, first: int, count: int) -> Iterator[bytes]:
    """Each frame's samples, as `image.layout` describes them."""
    header = read_header(image.source)
    request = {
        "path": str(image.source.path.absolute()),
        "frames": [first, first + count],
        "shape": image.shape,
        "dtype": image.dtype.newbyteorder(">" if image.layout.big_endian else "<").str,
        "syntax": header.syntax,
        "start": header.elements[header.pixel_tag or 0][1],
        "as_rgb": decoded_as_rgb(header),
    }
    worker, reusable = _take_worker(), False
    assert worker.stdin and worker.stdout
    try:
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
        while (reply := worker.stdout.readline()) == b"frame\n":
            frame = worker.stdout.read(image.frame_bytes)
            if len(frame) == image.frame_bytes:
                yield frame
        reusable = bool(reply)
        image.source.check_unchanged()
        if reply != b"done\n":
            cause = json.loads(reply) if reply else "the decoder stopped"
            raise Unmodelled(f"its pixels cannot be decoded ({cause})")
    finally:
        _idle.append(worker) if reusable else _end(worker)


def _take_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _end(worker)
        return worker
    search = [*filter(None, sys.path), str(Path(__file__).parents[3])]
    return subprocess.Popen(
        WORKER,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(search), "OPENBLAS_NUM_THREADS": "1"},
    )


def _end(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def end_idle_workers() -> None:
    while _idle:
        _end(_idle.pop())
