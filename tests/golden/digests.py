"""Decodes the golden files and hashes what comes out. As a program, it prints the hashes."""

import gzip
import hashlib
import json
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import tsvq_codec
from tsvq_codec.container.framing import ARRAY
from tsvq_codec.errors import describe_error
from tsvq_codec.messages import for_command

FOLDER = Path(__file__).parent


def digest(content):
    """Of an array, a file's bytes, or files by name. How a file is deflated may vary."""
    if isinstance(content, dict):
        content = repr(sorted((name, digest(each)) for name, each in content.items())).encode()
    elif isinstance(content, np.ndarray):
        content = f"{content.dtype.str} {content.shape}".encode() + content.tobytes()
    elif content.startswith(b"\x89PNG"):
        return digest(np.asarray(Image.open(BytesIO(content))))
    elif content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    return hashlib.sha256(content).hexdigest()


def decoded(path):
    kind = tsvq_codec.describe_file(path)["kind"]
    if kind == "array":
        return tsvq_codec.decode(path.read_bytes())
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        tsvq_codec.decode_file(path, out)
        if kind == "file":
            return out.read_bytes()
        files = (each for each in out.rglob("*") if each.is_file())
        return {bytes(each.relative_to(out)): each.read_bytes() for each in files}


def refusal(path):
    """The type and the text of the error that an invalid file gets."""
    data = path.read_bytes()
    try:
        if data and data[5] < ARRAY:
            tsvq_codec.verify_file(path)
        else:
            tsvq_codec.decode(data)
    except tsvq_codec.TsvqError as error:
        return [type(error).__name__, for_command(describe_error(error))]
    raise AssertionError(f"{path} was not refused")


def digests():
    """TSVQ_MODEL_PATH must name the golden models."""
    return {path.name: digest(decoded(path)) for path in sorted(FOLDER.glob("valid/*"))}


if __name__ == "__main__":
    print(json.dumps(digests()))
