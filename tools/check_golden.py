"""Decodes the golden files with the package in a folder, such as another compiler's build.

python tools/check_golden.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main(folder: str) -> int:
    build = Path(folder).resolve()
    sys.path[:0] = [str(build), str(ROOT)]
    os.environ["TSVQ_MODEL_PATH"] = str(ROOT / "tests/golden/models")
    import tsvq_codec
    from tests.golden.digests import digests

    if not Path(tsvq_codec.__file__).is_relative_to(build):
        sys.exit(f"{folder} holds no build of tsvq")
    expected, found = json.loads((ROOT / "tests/golden/valid.json").read_text()), digests()
    wrong = [name for name in expected if found.get(name) != expected[name]]
    print(f"{len(expected) - len(wrong)} of {len(expected)} golden files decode right", *wrong)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
