"""Simulate the images in this folder from a chest phantom. No patient was scanned."""

from pathlib import Path

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from skimage.filters import gaussian
from skimage.transform import iradon, radon, rescale

FOLDER = Path(__file__).parent
SIDE, PIXEL_MM, SLICES, SLICE_MM = 256, 1.4, 8, 2.0
WATER_PER_MM = 0.019  # attenuation
PADDING, INTERCEPT = -2000, -1024
AIR, LUNG, FAT, MUSCLE, BLOOD, MARROW, BONE = -1000, -850, -100, 45, 180, 250, 900  # HU

# Tissue, then centre and half axes in mm: to the patient's left, back and head. Later ones cover.
ORGANS = [
    (FAT, (0, 0, 0), (165, 118, 900)),
    (MUSCLE, (0, 3, 0), (150, 103, 800)),
    (LUNG, (-68, 4, 0), (56, 74, 125)),
    (LUNG, (68, 6, 0), (54, 72, 125)),
    (MUSCLE, (-60, 0, -150), (75, 75, 75)),
    (FAT, (14, -26, -22), (58, 50, 62)),
    (MUSCLE, (14, -26, -22), (53, 45, 56)),
    (BLOOD, (32, -24, -14), (22, 25, 30)),
    (BLOOD - 50, (-12, -36, -12), (19, 21, 30)),
    (BLOOD, (24, 38, 0), (12, 12, 900)),
    (AIR, (-2, 24, 90), (7, 6, 100)),
    (BONE, (0, -90, 20), (15, 6, 90)),
    (BONE, (0, 80, 0), (13, 12, 900)),
    (BONE, (0, 92, 0), (3, 11, 900)),
    (MUSCLE, (0, 79, 0), (7, 7, 900)),
    (MUSCLE, (-84, 30, 2), (6, 6, 6)),
]


def phantom(z_mm: float, side: int) -> np.ndarray:
    """One cross-section, in Hounsfield units."""
    y, x = (np.indices((side, side), np.float32) - side / 2) * (SIDE * PIXEL_MM / side)
    x, y = x + 3 * np.sin(y / 23 + z_mm / 40), y + 3 * np.sin(x / 31 + 1)  # no organ is an ellipse
    units = np.full((side, side), AIR, np.float32)
    for tissue, (a, b, c), (width, depth, height) in ORGANS:
        level = 1 - ((z_mm - c) / height) ** 2
        units[((x - a) / width) ** 2 + ((y - b) / depth) ** 2 < level] = tissue
    spine = np.hypot(x, 1.15 * (y - 56))
    units[spine < 18] = MUSCLE if z_mm % 26 > 21 else BONE
    units[spine < 16] = MUSCLE if z_mm % 26 > 21 else MARROW
    wall = (np.hypot(x / 136, (y - 3) / 92) - 1) * 110
    ribs = np.hypot(wall / 4.5, ((z_mm - 0.55 * y + 0.1 * abs(x)) % 26 - 13) / 5)
    units[(ribs < 1) & (abs(x) > 22)] = BONE
    units[(ribs < 0.6) & (abs(x) > 24)] = MARROW
    lungs = units == LUNG
    lung_x, lung_y, lung_units = x[lungs], y[lungs], units[lungs]
    for a, b, c, lean_x, lean_y, size in np.random.default_rng(0).uniform(-1, 1, (900, 6)):
        along = z_mm - 120 * c
        radius_mm = (0.5 + 2.6 * size**8) * (1 - (along / 35) ** 2)
        if radius_mm > 0:
            gaps = np.hypot(lung_x - 125 * a - lean_x * along, lung_y - 80 * b - lean_y * along)
            lung_units[gaps < radius_mm] = MUSCLE
    units[lungs] = lung_units
    return units


def attenuation(units: np.ndarray) -> np.ndarray:
    return (1 + units / 1000) * WATER_PER_MM


def with_photon_noise(integrals: np.ndarray, photons: float, seed: int) -> np.ndarray:
    counts = np.random.default_rng(seed).poisson(photons * np.exp(-integrals))
    return -np.log(np.maximum(counts, 1) / photons)


def ct_slice(index: int) -> np.ndarray:
    """Projections, photon noise and filtered back projection; stored values."""
    fine = np.mean([phantom(index * SLICE_MM + dz, 2 * SIDE) for dz in (-0.6, 0, 0.6)], axis=0)
    y, x = np.indices((SIDE, SIDE)) - SIDE // 2
    circle = np.hypot(x, y) < SIDE // 2
    angles = np.linspace(0, 180, 480, endpoint=False)
    integrals = radon(rescale(attenuation(fine), 0.5) * circle, angles) * PIXEL_MM
    image = iradon(with_photon_noise(integrals, 6e4, index), angles, filter_name="cosine")
    stored = np.clip((image / PIXEL_MM / WATER_PER_MM - 1) * 1000 - INTERCEPT, 0, 4095)
    return np.where(circle, np.rint(stored), PADDING).astype("<i2")


def ct_dataset(index: int, pixels: np.ndarray) -> Dataset:
    def uid(name: str) -> str:
        return generate_uid(entropy_srcs=["tsvq sample", name])

    dataset = Dataset()
    unknown = """PatientBirthDate PatientSex ReferringPhysicianName AccessionNumber Manufacturer
        PositionReferenceIndicator"""
    dataset.update(dict.fromkeys(unknown.split(), ""))
    dataset.update(
        {
            "SOPClassUID": CTImageStorage,
            "SOPInstanceUID": uid(f"slice {index}"),
            "StudyInstanceUID": uid("study"),
            "SeriesInstanceUID": uid("series"),
            "FrameOfReferenceUID": uid("frame"),
            "PatientName": "Phantom^Simulated",
            "PatientID": "PHANTOM",
            "StudyID": "1",
            "StudyDate": "20000101",
            "StudyTime": "120000",
            "Modality": "CT",
            "SeriesDescription": "Simulated chest phantom",
            "BodyPartExamined": "CHEST",
            "PatientPosition": "HFS",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SeriesNumber": 1,
            "AcquisitionNumber": 1,
            "InstanceNumber": index + 1,
            "KVP": 120,
            "SliceThickness": SLICE_MM,
            "PixelSpacing": [PIXEL_MM, PIXEL_MM],
            "ImagePositionPatient": [-179.2, -179.2, index * SLICE_MM],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "RescaleIntercept": INTERCEPT,
            "RescaleSlope": 1,
            "WindowCenter": 40,
            "WindowWidth": 400,
        }
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.add_new("PixelPaddingValue", "SS", PADDING)
    return dataset


def radiograph(volume: np.ndarray, axis: int) -> np.ndarray:
    """A parallel projection, from 0 (air) to 1."""
    integrals = rescale(attenuation(volume).sum(axis=axis) * PIXEL_MM, 1.5, order=3)
    image = gaussian(with_photon_noise(integrals, 5e4, axis), 0.5)
    return np.clip(image / image.max(), 0, 1)


def mr_slice() -> np.ndarray:
    """Coil shading, truncated k-space and complex noise; 12-bit magnitudes."""
    tissues = [AIR, LUNG, FAT, MUSCLE, BLOOD, MARROW, BONE]
    signal = np.interp(phantom(-20, 512), tissues, [0, 90, 2400, 900, 300, 1500, 60])
    signal *= 0.7 + np.linspace(-0.8, 0.8, 512)[:, None] ** 2
    k_space = np.fft.fftshift(np.fft.fft2(signal))[128:384, 128:384] / 4
    noise = np.random.default_rng(1).normal(0, 30, (256, 256, 2)) @ [1, 1j]
    return np.abs(np.fft.ifft2(np.fft.ifftshift(k_space)) + noise)


def main() -> None:
    for name in ("ct", "png"):
        (FOLDER / name).mkdir(exist_ok=True)
    for index in range(SLICES):
        path = FOLDER / "ct" / f"{index + 1:03}.dcm"
        ct_dataset(index, ct_slice(index)).save_as(path, enforce_file_format=True)
    volume = np.stack([phantom(z_mm, SIDE) for z_mm in np.arange(140, -140, -PIXEL_MM)])
    pictures = {
        "xray-16bit": np.rint(radiograph(volume, 1) * 16383).astype(np.uint16),
        "xray-8bit": np.rint(radiograph(volume, 2) * 255).astype(np.uint8),
        "mr-16bit": np.rint(mr_slice()).astype(np.uint16),
        "mr-8bit": np.clip(mr_slice() / 11, 0, 255).astype(np.uint8),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(FOLDER / "png" / f"{name}.png")


if __name__ == "__main__":
    main()
