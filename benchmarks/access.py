"""Finding and reading: `list`, `open`, one slice against pydicom, `--update` and `remove`."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import JPEGLSLossless
from workbench import ROOT, TSVQ, best_of, run, scratch, write_series

sys.path.insert(0, str(ROOT))
import tsvq_codec

SLICES, FILES, ARCHIVES = 64, 20_000, 1000


def least_ms(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's best time. They run in turn, so that drift hits all alike."""
    times = np.empty((rounds, len(jobs)))
    for place in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[place[1]]()
        times[place] = time.perf_counter() - start
    return list(1e3 * times.min(axis=0))


def random_slices() -> None:
    write_series("ct", SLICES)
    Path("jls").mkdir()
    for path in Path("ct").iterdir():
        dataset = pydicom.dcmread(path)
        dataset.compress(JPEGLSLossless)
        dataset.save_as(Path("jls", path.name))
    names = np.random.default_rng(0).permutation([path.name for path in Path("ct").iterdir()])
    for effort in ("default", "fast"):
        tsvq_codec.encode_file("ct", f"{effort}.tsvq", group=1, effort=effort)
        with tsvq_codec.open(f"{effort}.tsvq", cache_bytes=0, threads=1) as archive:
            ours, peer = least_ms(
                lambda: [archive.pixels(name) for name in names],
                lambda: [pydicom.dcmread(f"jls/{name}").pixel_array for name in names],
            )
        print(
            f"a random slice, --group 1, {effort} effort: {ours / SLICES:.2f} ms;"
            f" pydicom from JPEG-LS {peer / SLICES:.2f} ms; {peer / ours:.2f} times its speed"
        )


def many_archives() -> None:
    Path("archives").mkdir()
    write_series("study", 300, side=16)
    tsvq_codec.encode_file("study")
    for number in range(ARCHIVES):
        shutil.copy("study.tsvq", f"archives/{number}.tsvq")
    for options in ((), ("--instance", "2.25.7", "--json")):
        [cost] = best_of(3, (*TSVQ, "list", "archives", *options))
        print(f"list {ARCHIVES} archives of 300 files {' '.join(options):26}{cost}")


def many_files() -> None:
    write_series("many", FILES, side=32)
    late = Path("many/00000.dcm").rename("late")
    tsvq_codec.encode_file("many")
    opening, names, one, series = least_ms(
        lambda: tsvq_codec.open("many.tsvq"),
        lambda: tsvq_codec.open("many.tsvq").names,
        lambda: tsvq_codec.open("many.tsvq").pixels("12345.dcm"),
        lambda: tsvq_codec.open("many.tsvq").series,
    )
    print(
        f"open {FILES} files: {opening:.1f} ms; with names {names:.1f} ms;"
        f" with one file's pixels {one:.1f} ms; with series {series:.1f} ms"
    )
    late.rename("many/00000.dcm")
    for line in ("encode -q many --update", "remove -qf many.tsvq --series 2.25.1.3"):
        print(f"{line:44}{run(*TSVQ, *line.split())}")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with scratch():
        random_slices()
        many_archives()
        many_files()
