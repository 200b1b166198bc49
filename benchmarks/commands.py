"""Times each command as a whole process, and each call of the array API, on all kinds of input."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from workbench import (
    CT,
    ROOT,
    TSVQ,
    ct_slices,
    run,
    scratch,
    write_frames,
    write_image,
    write_series,
)

sys.path.insert(0, str(ROOT))
import tsvq_codec

TARGETS = {"lossless": {}, "max-error 2": {"max_error": 2}, "ratio 10": {"ratio": 10}}
VECTORS = ("pixels", "residuals", "transform")


def make_arrays() -> dict[str, np.ndarray]:
    _, stack = ct_slices()
    rng, inner = np.random.default_rng(0), stack[0, 100:400, 56:456].clip(0)
    large = np.array(Image.fromarray(inner.astype("f4")).resize((4000, 3000), Image.BICUBIC))
    tint = np.array([1, 0.8, 0.6]) / 8
    return {
        "64x64": stack[0, 224:288, 224:288],
        "512x512": stack[0],
        "12 slices": stack[:12],
        "3000x4000": rng.normal(large + 500, 6).astype(stack.dtype),
        "colour": rng.normal(stack[0, ..., None].clip(0) * tint, 2).clip(0, 255).astype("u1"),
    }


def call(label: str, pixels: int, function: Callable[[], object]) -> None:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    print(f"{label:52}{1e3 * min(seconds):9.2f} ms {pixels / min(seconds) / 1e6:7.1f} Mpixel/s")


def time_array(label: str, pixels: np.ndarray, **options: object) -> None:
    colour = pixels.shape[-1] == 3
    count, axis = pixels.size // (3 if colour else 1), -1 if colour else None
    encode = partial(tsvq_codec.encode, pixels, channel_axis=axis, threads=1, **options)
    decode = partial(tsvq_codec.decode, encode(), model=options.get("model"), threads=1)
    call(f"encode() {label}", count, encode)
    call(f"decode() {label}", count, decode)


def command(line: str) -> None:
    print(f"tsvq {line:56}{run(*TSVQ, *line.split())}")


def write_inputs(arrays: dict[str, np.ndarray]) -> list[str]:
    header, _ = ct_slices()
    for name in ("64x64", "512x512", "3000x4000"):
        write_image(Path(name), header, arrays[name])
    Image.fromarray(arrays["colour"]).save("colour.png")
    Image.fromarray(arrays["3000x4000"].astype("u2")).save("large.png", compress_level=1)
    write_frames("frames", 64)
    write_series("series", 64)
    write_series("small", 2000, side=64)
    return ["64x64", "512x512", "3000x4000", "colour.png", "large.png", "frames", "series", "small"]


def time_commands(inputs: list[str]) -> None:
    for warm_up in ("--help", "encode -q 64x64", "decode -qf 64x64.tsvq"):
        run(*TSVQ, *warm_up.split())
    command("--help")
    for name in inputs:
        for target in ("", "--max-error 2", "--ratio 10"):
            command(f"encode -qf {name} {target}")
            command(f"decode -qf {name}.tsvq -o {name}.out --discard-originals")
    for name in ("512x512", "series", "small"):
        command(f"verify -q {name}.tsvq")
        command(f"info {name}.tsvq")
    command("decode -q series.tsvq --only 00040.dcm -o one")
    command("decode -q small.tsvq --only 01234.dcm -o one")
    command("decode -q 512x512.tsvq --partial")
    command("decode -q 3000x4000.tsvq --format png")
    command("encode -q small --each --output-dir each")
    command("verify -q each")
    command("decode -q each --output-dir each.out")
    for kind in VECTORS:
        command(f"train -q series -o {kind}.model --vectors {kind} --rate 1.5")
        command(f"encode -qf series -m {kind}.model")
        command("decode -qf series.tsvq -o series.out --discard-originals")
    command("prune -q pixels.model --rate 1 -o pruned.model")
    command("compare series series.tsvq")
    command("evaluate series")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Pixels from {CT}")
    with scratch():
        arrays = make_arrays()
        time_commands(write_inputs(arrays))
        for name, pixels in arrays.items():
            for mode, target in TARGETS.items():
                time_array(f"{name}, {mode}", pixels, **target)
        for kind in VECTORS:
            model = tsvq_codec.Model.load(f"{kind}.model")
            time_array(f"12 slices, {kind} model", arrays["12 slices"], model=model)
