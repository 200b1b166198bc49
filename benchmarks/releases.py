"""Times this checkout side by side with another that is built: its codecs, and its commands."""

import argparse
import shutil
from pathlib import Path

from round_trips import images_in, speed_ratios
from workbench import CT, ROOT, TSVQ, Cost, run, scratch, write_frames, write_series

ROUNDS = 3
CODECS = {
    "lossless, fast": {"effort": "fast"},
    "lossless, default": {},
    "lossless, best": {"effort": "best"},
    "transform": {"rate": 1.2},
}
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


def compare_commands(checkouts: list[Path], word: str) -> None:
    with scratch():
        write_series("ct", 64)
        write_frames("frames", 64)
        write_series("small", 5460, side=80)
        write_series("tiny", 1000, side=16)
        for line, rounds in time_commands(checkouts, word).items():
            theirs, ours = (
                Cost(*map(min, zip(*c, strict=True))) for c in zip(*rounds, strict=True)
            )
            speed = f"{theirs.seconds / ours.seconds:.2f}x"
            print(f"{line:56}{theirs.seconds:7.3f} s ->{ours} {speed}")


def compare_codecs(checkouts: list[Path], word: str, folder: Path, model: Path | None) -> None:
    images = list(images_in(folder))
    codecs = CODECS | ({"tree": {"rate": 1.2, "model": model}} if model else {})
    print(f"{f'Speed on {len(images)} images':24}  encode   decode   round trip")
    for name, options in codecs.items():
        if word in name:
            ratios = speed_ratios(checkouts, images, options)
            print(f"{name:24}", *(f"{ratio:6.2f}x " for ratio in ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("word", nargs="?", default="", help="time only the lines that hold it")
    parser.add_argument("--only", choices=("codecs", "commands"))
    parser.add_argument("--images", type=Path, default=CT, help="DICOM series for the codecs")
    parser.add_argument("--model", type=Path, help="a tree model that both checkouts can read")
    arguments = parser.parse_args()
    checkouts = [arguments.other.resolve(), ROOT]
    if arguments.only != "commands":
        compare_codecs(checkouts, arguments.word, arguments.images, arguments.model)
    if arguments.only != "codecs":
        compare_commands(checkouts, arguments.word)


if __name__ == "__main__":
    main()
