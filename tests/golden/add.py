"""Writes the golden files that are missing, and enters them in the lists."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from PIL import Image

import tsvq_codec
from tests.command import SAMPLES
from tests.golden.digests import FOLDER, decoded, digest
from tests.pictures import outside_circle, scan
from tsvq_codec.archive.container import Container, file_header, frame
from tsvq_codec.wire import Writer

CT = np.array([pydicom.dcmread(path).pixel_array for path in sorted((SAMPLES / "ct").iterdir())])
EDGE = CT[:5, 20:68, 30:86]  # with some of the padding
COLOUR = (scan((1, 3, 40, 36), noise=20)[0].transpose(1, 2, 0) // 8).astype(np.uint8)


def model(name, **options):
    path = FOLDER / f"models/{name}.model"
    if not path.exists():
        path.write_bytes(tsvq_codec.train(CT[:3], padding=-2000, **options).data)
    return path


def arrays():
    rng = np.random.default_rng(0)
    pixels = model("pixels", vectors="pixels", block=(2, 2), max_leaves=32)
    residuals = model("residuals", vectors="residuals", block=(2, 3), max_leaves=64)
    transform = model("transform", rate=1, block=(4, 4))
    ranged = np.where(
        outside_circle(30, 30), rng.integers(5, size=(30, 30)), scan((1, 1, 30, 30))[0, 0]
    )
    wide = np.cumsum(np.cumsum(rng.normal(size=(520, 1030)), 0), 1)
    yield "stored", rng.integers(-128, 128, (5, 7)).astype(np.int8), {}
    yield "lossless", EDGE[0], {}
    yield "lossless-series", EDGE, {}
    yield "lossless-two-groups", scan((18, 1, 9, 12))[:, 0].astype(">u2"), {}
    yield "lossless-levels", (COLOUR[..., 0].astype(np.uint16) * 257), {}
    yield "lossless-colour", COLOUR, {"channel_axis": -1}
    yield "constant", np.full((20, 30), 77, np.uint8), {"ratio": 10}
    yield "bounded", EDGE, {"max_error": 2, "padding": -2000}
    yield "bounded-padding-range", ranged.astype(np.uint16), {"max_error": 3, "padding": (0, 4)}
    yield "transform", CT[0, :128, :120], {"rate": 1.5, "padding": -2000}
    yield "transform-series", EDGE, {"ratio": 10}
    yield "transform-runs", CT[::-3, 90:150, 90:150] // [[[1]], [[9]], [[-2]]], {"psnr": 38}
    yield "transform-colour", COLOUR, {"rate": 3, "channel_axis": -1}
    yield "transform-large", wide.astype(np.int16), {"rate": 0.03}
    yield "transform-noise", rng.integers(0, 65536, (24, 40)).astype(np.uint16), {"rate": 11}
    yield "transform-own-model", EDGE[0], {"model": transform, "rate": 2}
    for paths in ("entropy", "raw"):
        yield f"pixels-{paths}", EDGE[:2], {"model": pixels, "paths": paths}
        yield f"residuals-{paths}", EDGE[:2] * 3, {"model": residuals, "paths": paths}


def files(scratch):
    study = scratch / "study"
    (study / "ct").mkdir(parents=True)
    for index, source in enumerate(sorted((SAMPLES / "ct").iterdir())[:3]):
        dataset = pydicom.dcmread(source)
        dataset.Rows, dataset.Columns = EDGE.shape[1:]
        dataset.PixelData = EDGE[index].tobytes()
        dataset.save_as(study / "ct" / source.name)
    Image.fromarray(np.dstack([COLOUR, COLOUR[..., :1]])).save(study / "alpha.png")
    (study / "notes é.txt").write_text("Simulated.\n")
    own = {"model": FOLDER / "models/residuals.model"}
    yield "dicom-lossless", study / "ct/001.dcm", {}
    yield "dicom-lossy", study / "ct/001.dcm", {"ratio": 8}
    yield "png-bounded", study / "alpha.png", {"max_error": 4}
    yield "folder-lossless", study, {}
    yield "folder-lossy", study, {"ratio": 6}
    yield "folder-with-model", study / "ct", own


def invalid():
    good = (FOLDER / "valid/transform-series.tsvq").read_bytes()
    container = Container.of_bytes(good)
    group = bytes(container.body(next(container.records())))
    huge = Writer()
    huge.unsigned(0, 0, 1 << 20, 1 << 20)

    def framed(body):
        return b"".join([file_header(good[5]), *frame(good[5], 0, body, chunked=False, last=True)])

    yield "empty", b""
    yield "wrong-magic", b"\x89TSW" + good[4:]
    yield "later-version", good[:4] + b"\xff" + good[5:]
    yield "truncated", good[:-9]
    yield "trailing-byte", good + b"\0"
    yield "flipped-bit", good[:99] + bytes([good[99] ^ 8]) + good[100:]
    yield "unknown-method", framed(bytes([group[0] | 7]) + group[1:])
    yield "unknown-model", framed(group[:4] + bytes(8) + group[12:])
    yield "too-large", framed(huge.data)
    yield "short-stream", framed(group[:-2])
    yield "long-stream", framed(group + b"\0\0")


def error_of(path):
    try:
        tsvq_codec.decode(path.read_bytes())
    except tsvq_codec.TsvqError as error:
        return [type(error).__name__, str(error)]
    raise AssertionError(f"{path} was not refused")


def enter(kind, describe):
    listing = FOLDER / f"{kind}.json"
    known = json.loads(listing.read_text()) if listing.exists() else {}
    new = {p.name: describe(p) for p in FOLDER.glob(f"{kind}/*") if p.name not in known}
    listing.write_text(json.dumps(known | new, indent=1, sort_keys=True) + "\n")


def main():
    os.environ["TSVQ_MODEL_PATH"] = str(FOLDER / "models")
    for name, pixels, options in arrays():
        if not (path := FOLDER / f"valid/{name}.tsvq").exists():
            narrow = pixels.astype(np.int16) if pixels.itemsize > 2 else pixels
            path.write_bytes(tsvq_codec.encode(narrow, **options))
    with TemporaryDirectory() as scratch:
        for name, source, options in files(Path(scratch)):
            if not (path := FOLDER / f"valid/{name}.tsvq").exists():
                tsvq_codec.encode_file(source, Path(scratch, name), **options)
                shutil.copyfile(Path(scratch, name), path)
    for name, data in invalid():
        if not (path := FOLDER / f"invalid/{name}.tsvq").exists():
            path.write_bytes(data)
    enter("valid", lambda path: digest(decoded(path)))
    enter("invalid", error_of)


if __name__ == "__main__":
    main()
