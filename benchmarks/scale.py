"""Time and peak memory for a 3 GB multi-frame file and a folder of 20,000 files.

Each also runs at a quarter of its size, to show that time is linear and memory is not. It needs
about 8 GB of temporary space; a share such as 0.1 on the command line shrinks everything.
"""

import filecmp
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from workbench import TSVQ, run, scratch, write_frames, write_series

FRAMES = 6144  # of 512x512, 16 bits
FILES = 20_000  # of 128x128


def measure(label: str, write: Callable[[str], None]) -> None:
    with scratch():
        write("in")
        for name, target in (("lossless", ()), ("ratio 10", ("--ratio", 10))):
            print(f"{label}, {name}, encode {run(*TSVQ, 'encode', '-qf', 'in', *target)}")
            print(f"{label}, {name}, decode {run(*TSVQ, 'decode', '-q', 'in.tsvq', '-o', 'out')}")
            names = [path.name for path in Path("in").glob("*")] or [""]
            if not (
                target or all(filecmp.cmp(Path("in", n), Path("out", n), False) for n in names)
            ):
                sys.exit("the restored bytes differ")
            shutil.rmtree("out") if Path("out").is_dir() else Path("out").unlink()


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    whole = float(sys.argv[1]) if sys.argv[1:] else 1.0
    for share in (whole / 4, whole):
        frames, files = round(share * FRAMES), round(share * FILES)
        measure(f"{frames / 2048:6.2f} GiB  ", partial(write_frames, count=frames))
        measure(f"{files:6} files", partial(write_series, count=files, side=128))
