"""Writes the golden files that are missing, and enters them in the lists.

Each module `cases_*.py` may have `arrays()`, which yields a name, pixels and options;
`files(scratch)`, which yields a name, a source and options; and `changed(scratch)` and
`invalid()`, which yield a name and a whole file.
"""

import json
import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import tsvq_codec
from tests.golden.digests import FOLDER, decoded, digest, refusal
from tsvq_codec.container.framing import VERSIONS


def write(kind, name, data):
    """A case that an earlier version already has is not written again."""
    paths = [FOLDER / f"{kind}/v{version}-{name}.tsvq" for version in VERSIONS]
    if not any(path.exists() for path in paths):
        paths[-1].write_bytes(data)


def add_cases(module, scratch):
    def cases(name, *arguments):
        return getattr(module, name)(*arguments) if hasattr(module, name) else ()

    for name, pixels, options in cases("arrays"):
        write("valid", name, tsvq_codec.encode(pixels, **options))
    for name, source, options in cases("files", scratch):
        tsvq_codec.encode_file(source, scratch / f"{name}.tsvq", **options)
        write("valid", name, (scratch / f"{name}.tsvq").read_bytes())
    for name, data in cases("changed", scratch):
        write("valid", name, data)
    for name, data in cases("invalid"):
        write("invalid", name, data)


def enter(kind, describe):
    listing = FOLDER / f"{kind}.json"
    known = json.loads(listing.read_text())
    new = {p.name: describe(p) for p in FOLDER.glob(f"{kind}/*") if p.name not in known}
    listing.write_text(json.dumps(known | new, indent=1, sort_keys=True) + "\n")


def main():
    os.environ["TSVQ_MODEL_PATH"] = str(FOLDER / "models")
    for path in sorted(FOLDER.glob("cases_*.py")):
        with TemporaryDirectory() as scratch:
            add_cases(import_module(f"tests.golden.{path.stem}"), Path(scratch))
    enter("valid", lambda path: digest(decoded(path)))
    enter("invalid", refusal)


if __name__ == "__main__":
    main()
