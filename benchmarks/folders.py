"""Bytes on disk before and after `tsvq encode`, beside tar and xz, for each kind of folder.

    python benchmarks/folders.py FOLDER

FOLDER holds folders as KIND/NAME, and each of those becomes one archive.
"""

import io
import sys
import tarfile
from pathlib import Path

from workbench import TSVQ, run, scratch


def sizes(folder: Path) -> tuple[int, int, int]:
    """Now, with xz, and with tsvq."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, arcname=".")
    run(*TSVQ, "encode", "-qf", folder, "-o", "a.tsvq")
    on_disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return on_disk, packed.tell(), Path("a.tsvq").stat().st_size


if __name__ == "__main__":
    kinds = sorted(filter(Path.is_dir, Path(sys.argv[1]).resolve().iterdir()))
    with scratch():
        for kind in kinds:
            folders = sorted(filter(Path.is_dir, kind.iterdir()))
            each = list(map(sizes, folders))
            now, xz, ours = map(sum, zip(*each, strict=True))
            savings = [1 - coded / before for before, _, coded in each]
            least, most = min(savings), max(savings)
            print(
                f"{kind.name:16}{len(folders):3} folders {now / 1e6:6.1f} MB: saves"
                f" {1 - ours / now:.1%} ({least:.0%} to {most:.0%}); xz saves {1 - xz / now:.1%}"
            )
