"""Times this checkout's commands side by side with those of another checkout that is built.

    python benchmarks/releases.py OTHER_CHECKOUT [WORD]

With a word, only the commands that hold it are timed.
"""

import shutil
import sys
from pathlib import Path

from workbench import ROOT, TSVQ, Cost, run, scratch, write_frames, write_series

ROUNDS = 3
COMMANDS = (
    "--help",
    "encode -q ../ct/00000.dcm -o one.tsvq",
    "decode -q one.tsvq -o one",
    "encode -q ../ct/00000.dcm -o lossy-one.tsvq --ratio 10",
    "info one.tsvq",
    "encode -q ../ct -o ct.tsvq",
    "decode -q ct.tsvq -o ct",
    "decode -q ct.tsvq --only 00040.dcm -o only",
    "verify -q ct.tsvq",
    "encode -q ../ct -o lossy.tsvq --ratio 10",
    "decode -q lossy.tsvq -o lossy",
    "compare ../ct lossy.tsvq",
    "evaluate ../ct",
    "encode -q ../frames -o frames.tsvq",
    "decode -q frames.tsvq -o frames",
    "encode -q ../frames -o lossy-frames.tsvq --ratio 10",
    "encode -q ../small -o small.tsvq",
    "decode -q small.tsvq -o small",
    "info small.tsvq",
    "encode -q ../tiny --each --output-dir each",
    "verify -q each",
    "decode -q each --output-dir restored",
)


def time_commands(checkouts: list[Path], word: str) -> dict[str, list[list[Cost]]]:
    """For each command, each round's costs in each checkout."""
    costs: dict[str, list[list[Cost]]] = {}
    folders = [Path(str(number)) for number in range(len(checkouts))]
    for _ in range(ROUNDS):
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for line in (line for line in COMMANDS if word in line):
            commands = (
                ("env", "-C", folder, f"PYTHONPATH={checkout}", *TSVQ, *line.split())
                for folder, checkout in zip(folders, checkouts, strict=True)
            )
            costs.setdefault(line, []).append([run(*command) for command in commands])
    return costs


if __name__ == "__main__":
    other, word = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
    with scratch():
        write_series("ct", 64)
        write_frames("frames", 64)
        write_series("small", 5460, side=80)
        write_series("tiny", 1000, side=16)
        for line, rounds in time_commands([other, ROOT], word).items():
            theirs, ours = (
                Cost(*map(min, zip(*c, strict=True))) for c in zip(*rounds, strict=True)
            )
            speed = f"{theirs.seconds / ours.seconds:.2f}x"
            print(f"{line:56}{theirs.seconds:7.3f} s ->{ours} {speed}")
