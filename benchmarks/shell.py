"""The command against a shell loop of DCMTK's JPEG-LS tools, and against Python's own start-up."""

import shutil
import sys
from pathlib import Path

from workbench import CT, TSVQ, Cost, best_of, scratch, write_series

SLICES = 300


def compare(name: str, ours: Cost, peer_name: str, peer: Cost) -> None:
    print(f"{name:28}{ours}\n{peer_name:28}{peer}")
    print(
        f"{'':28}{ours.seconds / peer.seconds:8.2f} of its time,"
        f" {ours.cpu_seconds / peer.cpu_seconds:.2f} of its CPU time"
    )


def one_slice() -> None:
    imports = (sys.executable, "-c", "import click, numpy, pydicom")
    for name, target in (("lossless", ()), ("ratio 10", ("--ratio", 10))):
        encode = (*TSVQ, "encode", "-qf", "ct/00000.dcm", "-o", "one.tsvq", *target)
        *ours, peer = best_of(
            7, encode, (*TSVQ, "decode", "-qf", "one.tsvq", "--discard-originals"), imports
        )
        for verb, cost in zip(("encode", "decode"), ours, strict=True):
            compare(f"{verb} a slice, {name}", cost, "import click, numpy, pydicom", peer)


def folder() -> None:
    if not shutil.which("dcmcjpls"):
        print("no folder timings: dcmcjpls is missing (Debian package dcmtk)")
        return
    for verb, source, tool, inputs, outputs in (
        ("encode", ("ct",), "dcmcjpls", "ct", "jls"),
        ("decode", ("ct.tsvq", "-o", "back"), "dcmdjpls", "jls", "plain"),
    ):
        Path(outputs).mkdir()
        loop = f'cd {inputs}; for f in *; do {tool} "$f" "../{outputs}/$f" || exit; done'
        ours, peer = best_of(2, (*TSVQ, verb, "-qf", *source), ("sh", "-c", loop))
        compare(f"{verb} {SLICES} slices", ours, f"a loop of {tool}", peer)


if __name__ == "__main__":
    print(f"Slices from {CT}")
    with scratch():
        write_series("ct", SLICES)
        one_slice()
        folder()
