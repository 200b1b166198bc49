"""Trains the built-in models of the JPEG coefficient codec, and writes them to build/.

    python tools/train_jpeg_model.py JPEG_FOLDER IMAGE_FOLDER [jpeg] [jpeg-fast] [jpeg-best]

JPEG_FOLDER has DICOM and TIFF files in the folders cine, slides and stills. IMAGE_FOLDER has
folders of series without loss. More JPEG is made from both. The codec learns as it codes, so
training is coding many small crops with the same networks. Needs Pillow and SciPy.
"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
import tifffile
from numpy.typing import NDArray
from PIL import Image
from pydicom.encaps import generate_frames
from scipy import optimize, stats

from tsvq_codec.codecs.coefficients.coder import MOST_PACE, NETWORKS
from tsvq_codec.codecs.coefficients.encoder import PlaneEncoder, self_test
from tsvq_codec.codecs.coefficients.network_kernel import FLAG_CONTEXTS, dimensions
from tsvq_codec.codecs.coefficients.symbol_kernel import CURVE_SLOTS
from tsvq_codec.codestreams.parsing.lossy_jpeg import ParsedFrame, Parser
from tsvq_codec.models.builtin import FOLDER
from tsvq_codec.models.model import Model

UNITS = {"jpeg": 12, "jpeg-fast": 4, "jpeg-best": 32}
SHARES = {"cine": 4, "slides": 5, "stills": 0.5, "series": 1.5}
CROPS = 10_000
CROP_BLOCKS = 24
FIRST_RATE, LAST_RATE = 0.002, 0.00002
COLOURS = [{"keep_rgb": True}] * 3 + [{"subsampling": each} for each in (0, 1, 2, 2, 2)]
QUALITIES = (30, 50, 70, 70, 75, 80, 80, 85, 90, 90, 92, 95, 98)


class Example(NamedTuple):
    kind: str  # each kind gets its share of the crops
    frames: list[ParsedFrame]
    loop: bool


def curves() -> NDArray[np.uint16]:
    """Student's distributions, from nearly normal to heavy tails with a sharp peak."""
    z = (np.arange(2048) - 1024) / 16
    rows = []
    for freedom, peak in zip(
        (30, 10, 6, 4, 3, 2.3, 1.8, 1.4), (0, 0, 0.02, 0.05, 0.1, 0.16, 0.25, 0.4), strict=True
    ):
        below = (1 - peak) * stats.t.cdf(z, freedom) + peak * stats.t.cdf(4 * z, 3)
        below += 0.002 * stats.t.cdf(z / 3, 1)
        rows.append((below - below[0]) / (below[-1] - below[0]))
    return np.rint(np.array(rows) * CURVE_SLOTS).astype(np.uint16)


def basis(size: int = 8) -> NDArray[np.float32]:
    frequency, pixel = np.ogrid[:size, :size]
    waves = np.cos((2 * pixel + 1) * frequency * np.pi / (2 * size))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


def merges() -> NDArray[np.float32]:
    """From the low frequencies of 1, 2 or 4 blocks to those of one block that is as long."""
    joined = [basis() @ np.kron(np.eye(n), basis(8 // n).T) / n**0.5 for n in (1, 2, 4)]
    return np.array(joined, np.float32)


def edges() -> NDArray[np.float32]:
    """The two measures of an edge that best predict 8 samples of a smooth signal from 8 before."""
    distance = np.abs(np.subtract.outer(np.arange(16), np.arange(16)))
    pixels = (1 + distance / 2.5) * np.exp(-distance / 2.5) + 0.004 * (distance == 0) + 3
    both = np.kron(np.eye(2), basis())
    covariance = both @ pixels @ both.T

    def cost(numbers: NDArray[np.float64]) -> float:
        far, near, gains = numbers.reshape(3, 2, 8)
        errors = np.hstack([-gains.T @ far, np.eye(8) + np.tril(gains.T @ near, -1)])
        variances = np.einsum("ui,ij,uj->u", errors, covariance, errors)
        return float(np.log(variances).sum() + 1e-3 * (numbers**2).sum())

    far, near = basis().T[[7, 6]], basis().T[[0, 1]]
    start = np.array([[far[0], far[0] - far[1]], [near[0], near[1] - near[0]], near / 2])
    return optimize.minimize(cost, start.ravel()).x.reshape(3, 2, 8).astype(np.float32)


def first_guess(units: int, rng: np.random.Generator) -> dict[str, NDArray]:
    arrays = {"curves": curves(), "merges": merges(), "edges": edges()}
    arrays["chances"] = np.full((NETWORKS, FLAG_CONTEXTS), 1 << 15, np.uint16)
    for number in range(NETWORKS):
        inputs, outputs = dimensions(number > 0)
        first = rng.normal(0, 0.5 * inputs**-0.5, (units, 1 + inputs))
        second = np.zeros((outputs, 1 + units))
        first[:, 0], second[1, 0] = 0.15, 0.75
        arrays[f"weights {number}"] = np.append(first, second).astype(np.float32)
    return arrays


def parse(frame: bytes, tables: bytes = b"") -> ParsedFrame:
    return Parser(frame, tables).parse()


def real_frames(path: Path) -> list[ParsedFrame]:
    if path.suffix == ".dcm":
        dataset = pydicom.dcmread(path)
        count = int(dataset.get("NumberOfFrames", 1))
        return [parse(each) for each in generate_frames(dataset.PixelData, number_of_frames=count)]
    data = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[0]
        spans = zip(page.dataoffsets, page.databytecounts, strict=True)
        return [parse(data[start : start + size], page.jpegtables) for start, size in spans]


def made_frames(pictures: NDArray[np.uint8], rng: np.random.Generator) -> list[ParsedFrame]:
    """A part of each picture at another size, which hides the blocks of its earlier coding."""
    shrink = rng.uniform(1.1, 2.5)
    side = min(int(320 * shrink), *pictures.shape[1:3])
    corners = [[rng.integers(n - side + 1) for n in pictures.shape[1:3]] for _ in range(3)]
    top, left = max(corners, key=lambda at: pictures[0, at[0] :, at[1] :][:side, :side].std())
    options = {"quality": int(rng.choice(QUALITIES))}
    if pictures.ndim == 4:
        options |= COLOURS[rng.integers(len(COLOURS))]
    noise, frames = rng.choice([0, 0, 1, 2]) * (len(pictures) == 1), []
    for picture in pictures:
        image = Image.fromarray(picture[top : top + side, left : left + side])
        pixels = np.asarray(image.resize((max(64, int(side / shrink)),) * 2, Image.LANCZOS))
        pixels = np.clip(pixels + rng.normal(0, noise, pixels.shape) + 0.5, 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(stream := io.BytesIO(), "JPEG", **options)
        frames.append(parse(stream.getvalue()))
    return frames


def eight_bits(pictures: NDArray) -> NDArray[np.uint8]:
    low, high = np.percentile(pictures[:, ::4, ::4], [1, 99.5])
    return np.clip((pictures - low) * (255 / max(high - low, 1)), 0, 255).astype(np.uint8)


def pictures_of(path: Path) -> NDArray:
    if path.suffix != ".dcm":
        return tifffile.imread(path, key=0)[None]
    dataset = pydicom.dcmread(path)
    pixels = dataset.pixel_array
    return pixels if int(dataset.get("NumberOfFrames", 1)) > 1 else pixels[None]


def examples(paths: list[Path], images: Path, rng: np.random.Generator) -> Iterator[Example]:
    for path in paths:
        kind, frames = path.parent.name, real_frames(path)
        count = 24 if path.suffix == ".dcm" else 240  # a whole slide has more to offer
        yield from [Example(kind, frames, kind == "cine")] * 24
        if frames[0].pixel_bytes == frames[0].pixels * len(frames[0].planes):  # 8 bits
            pictures = pictures_of(path)
            for _ in range(count):
                length = 5 if kind == "cine" else 1
                first = rng.integers(len(pictures) - length + 1)
                yield Example(kind, made_frames(pictures[first : first + length], rng), length > 1)
    for folder in sorted(images.glob("*/*")):
        slices = [pictures_of(path)[0] for path in sorted(folder.glob("*.dcm"))[:5]]
        if slices:
            pictures = eight_bits(
                np.array([each for each in slices if each.shape == slices[0].shape])
            )
            for _ in range(2 if len(pictures) > 1 else 12):
                yield Example("series", made_frames(pictures, rng), len(pictures) > 1)


def code_crop(encoder: PlaneEncoder, example: Example, rng: np.random.Generator) -> None:
    """Small crops keep the networks from settling on any one picture."""
    length = min(4, len(example.frames)) if example.loop else 1
    first = rng.integers(len(example.frames) - length + 1)
    (scan,) = example.frames[first].recipe.scans
    rows = min(scan.rows, CROP_BLOCKS // scan.components[0].down)
    columns = min(scan.columns, CROP_BLOCKS // scan.components[0].across)
    top, left = rng.integers(scan.rows - rows + 1), rng.integers(scan.columns - columns + 1)
    for frame in example.frames[first : first + length]:
        scan = frame.recipe.scans[0]._replace(rows=rows, columns=columns)
        crops = [
            plane[None, top * each.down :, left * each.across :][
                :, : form.rows, : form.columns
            ].copy()
            for plane, each, form in zip(frame.planes, scan.components, scan.forms, strict=True)
        ]
        encoder.encode(scan.forms, crops)


def train(pool: list[Example], units: int, crops: int, rng: np.random.Generator) -> Model:
    arrays = first_guess(units, rng)
    model = Model.build("jpeg", arrays, {})
    starter = PlaneEncoder(model, False, MOST_PACE)
    networks = [starter.network(number) for number in range(NETWORKS)]
    kinds = [each.kind for each in pool]
    shares = np.array([SHARES[kind] / kinds.count(kind) for kind in kinds])
    chances = []
    for done, chosen in enumerate(rng.choice(len(pool), crops, p=shares / shares.sum())):
        for network in networks:
            network.rate = LAST_RATE + FIRST_RATE * (1 - done / crops) ** 3
        encoder = PlaneEncoder(model, pool[chosen].loop, MOST_PACE)
        encoder.networks = starter.networks
        code_crop(encoder, pool[chosen], rng)
        if done > crops // 2 and done % 8 == 0:
            chances.append([np.array(network.chances) for network in networks])
    arrays["chances"] = (np.mean(chances, axis=0) / 257).astype(np.uint16)
    arrays |= {f"weights {n}": np.array(network.weights) for n, network in enumerate(networks)}
    model = Model.build("jpeg", arrays, {})
    return model.with_facts({"crops": crops, "self_test": self_test(model)})


def main(jpeg_folder: str, image_folder: str, *purposes: str) -> None:
    rng = np.random.default_rng(0)
    pool = list(examples(sorted(Path(jpeg_folder).glob("*/*")), Path(image_folder), rng))
    for purpose in purposes or UNITS:
        model = train(pool, UNITS[purpose], CROPS, rng)
        generation = len(list(FOLDER.glob(f"{purpose}-[0-9]*.model"))) + 1
        path = Path("build", f"{purpose}-{generation}-{model.id}.model")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model.data)
        print(f"{path}: {len(model.data)} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
