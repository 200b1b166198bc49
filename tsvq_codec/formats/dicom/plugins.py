"""Runs imagecodecs' decoders in worker processes, since some of them abort on bad input."""

import atexit
import json
import math
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.parsing.parsed import FrameShape
from tsvq_codec.errors import FormatError
from tsvq_codec.kernels import variant

# The worker is given this process's search path, so -S can spare it the start-up of `site`.
WORKER = [sys.executable, "-SP", str(Path(__file__).with_name("plugin_worker.py"))]

_idle: list[subprocess.Popen[bytes]] = []
os.register_at_fork(after_in_child=_idle.clear)


def decode(
    function: str, options: Mapping[str, object], stream: bytes, shape: FrameShape
) -> NDArray[Any]:
    """What that function of imagecodecs makes of `stream`. Raises `FormatError` if it fails.

    The caller has checked that the codestream's header gives `shape`.
    """
    worker, reusable = _take_worker(), False
    assert worker.stdin and worker.stdout
    try:
        with suppress(BrokenPipeError):
            request = json.dumps([function, options, len(stream), math.prod(shape)]).encode()
            worker.stdin.writelines([request, b"\n", stream])
            worker.stdin.flush()
        line = worker.stdout.readline()
        reply = json.loads(line) if line.endswith(b"\n") else {}
        samples = worker.stdout.read(reply.get("length", 0))
        reusable = bool(reply) and len(samples) == reply.get("length", 0)
    finally:
        if reusable:
            _idle.append(worker)
        else:
            _end(worker)
    if not reusable or "error" in reply:
        raise FormatError(reply.get("error", "the decoder stopped"))
    frame = np.frombuffer(samples, reply["dtype"])
    if frame.size != math.prod(shape):
        raise FormatError("a frame does not match the header")
    return frame.reshape(shape)


def _take_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _end(worker)
        return worker
    search = os.pathsep.join(filter(None, sys.path))
    environment = {**os.environ, "PYTHONPATH": search, "OPENBLAS_NUM_THREADS": "1"}
    if variant() == "checked":  # the sanitizer alone would pass the worker's limit on memory
        environment.pop("LD_PRELOAD", None)
    return subprocess.Popen(
        WORKER,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
    )


def _end(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def end_idle_workers() -> None:
    while _idle:
        _end(_idle.pop())
