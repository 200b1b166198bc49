"""What it costs to change, check and read a large archive, and how a slide's cost grows.

    python benchmarks/changes.py [study | slide]

Everything runs on one thread. Times are of whole commands, in CPU seconds.
"""

import sys
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from workbench import TSVQ, ct_slices, moving_slices, run, scratch, write_frames, write_series

SLICES = 1200
TILE_COUNTS, TILE_SIDE, TILES_A_ROW = (10_000, 100_000), 64, 100
_STREAM = """
import sys, tsvq_codec
with tsvq_codec.open(sys.argv[1], threads=1) as archive:
    stream = archive.stream(archive.names[0])
    if sys.argv[2] == "middle":
        stream.seek(stream.seek(0, 2) // 2)
        stream.read(100)
    else:
        while stream.read(1 << 20):
            pass
"""


def study() -> None:
    write_series("study", SLICES + 1)
    late = Path(f"study/{SLICES:05}.dcm").rename("late")
    whole = run(*TSVQ, "encode", "study", "-qT1")
    print(f"{f'encode {SLICES:,} slices':28}{whole}")
    late.rename("study/late.dcm")
    commands = {
        "add a late file": ("encode", "study", "--update", "-qT1"),
        "remove one file": ("remove", "study.tsvq", "--only", "00000.dcm", "-f", "-T1"),
        "verify --quick": ("verify", "study.tsvq", "--quick", "-qT1"),
    }
    for name, command in commands.items():
        cost = run(*TSVQ, *command)
        print(f"{name:28}{cost}  {cost.cpu_seconds / whole.cpu_seconds:.3f} of encoding")
    print(f"the archive has {Path('study.tsvq').stat().st_size / 1e6:.0f} MB")
    write_frames("loop", SLICES)
    run(*TSVQ, "encode", "loop", "-q", "--effort", "fast", "--no-verify")
    cost = run(sys.executable, "-c", _STREAM, "loop.tsvq", "all")
    megabytes = Path("loop").stat().st_size / 1e6
    print(f"{f'stream {megabytes:.0f} MB':28}{cost}")


def write_slide(name: str, count: int) -> None:
    """Its tiles are cut from CT slices, at random places."""
    slices = np.array(list(moving_slices(ct_slices()[1], 64)))
    grey = (np.clip(slices, 0, 2040) // 8).astype("u1")
    places = np.random.default_rng(0).integers([0, 96, 96], [64, 352, 352], (count, 3))
    crops = (grey[z, y : y + TILE_SIDE, x : x + TILE_SIDE].copy() for z, y, x in places)
    tifffile.imwrite(
        name,
        (bytes(imagecodecs.jpeg8_encode(crop, 90)) for crop in crops),
        shape=(count // TILES_A_ROW * TILE_SIDE, TILES_A_ROW * TILE_SIDE),
        dtype="u1",
        tile=(TILE_SIDE, TILE_SIDE),
        compression="jpeg",
    )


def slide() -> None:
    for count in TILE_COUNTS:
        write_slide(name := f"{count}.tif", count)
        print(f"{f'encode {count:,} tiles':28}{run(*TSVQ, 'encode', name, '-qT1')}")
        cost = run(sys.executable, "-c", _STREAM, f"{name}.tsvq", "middle")
        sizes = (Path(each).stat().st_size / 1e6 for each in (name, f"{name}.tsvq"))
        print(f"{'read one tile':28}{cost}  ({' to '.join(f'{size:.1f}' for size in sizes)} MB)")


if __name__ == "__main__":
    for part in (study, slide):
        if sys.argv[1:] in ([], [part.__name__]):
            with scratch():
                part()
