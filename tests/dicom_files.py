"""Made-up DICOM and PNG files, written by pydicom and Pillow."""

from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid

from tests.command import SAMPLES
from tests.pictures import scan
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model


def ct_pixels(frames=1, side=48, seed=0):
    """Signed values from about 650 to 1,350, with an axis of frames if there are several."""
    return scan((frames, 1, side, side), noise=12, seed=seed).squeeze()


def dataset(pixels=None, colour=False, **attributes):
    """A valid CT image. An attribute given as None is left out."""
    pixels = ct_pixels() if pixels is None else pixels
    data = pydicom.dcmread(SAMPLES / "ct/001.dcm")
    del data.PixelPaddingValue
    *frames, data.Rows, data.Columns = pixels.shape[: -1 if colour else None]
    if frames:
        data.NumberOfFrames = frames[0]
    if colour:
        data.SamplesPerPixel, data.PlanarConfiguration = 3, 0
        data.PhotometricInterpretation = "RGB"
    data.BitsAllocated = data.BitsStored = 8 * pixels.itemsize
    data.HighBit = attributes.get("BitsStored", data.BitsStored) - 1
    data.PixelRepresentation = int(pixels.dtype.kind == "i")
    data.PixelData = pixels.tobytes()
    data["PixelData"].VR = "OW" if pixels.itemsize > 1 else "OB"
    entropy = [pixels.tobytes().hex(), repr(attributes)]
    data.SOPInstanceUID = uid.generate_uid(entropy_srcs=entropy)
    for keyword, value in attributes.items():
        delattr(data, keyword) if value is None else setattr(data, keyword, value)
    return data


def time_series(times, slices, side=40):
    """Volumes in which each slice has a texture of its own, which stays while the noise changes."""
    rng = np.random.default_rng(0)
    anatomy = scan((slices, 1, side, side), noise=60)[:, 0]
    return (anatomy + rng.normal(0, 3, (times, slices, side, side))).astype("i2")


def item(**attributes):
    made = pydicom.Dataset()
    made.update(attributes)
    return made


def enhanced_dataset(pixels, slice_numbers, **attributes):
    """An Enhanced CT image with some of its functional groups."""
    data = dataset(pixels, SOPClassUID=uid.EnhancedCTImageStorage, **attributes)
    frame_type = item(FrameType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"])
    data.SharedFunctionalGroupsSequence = [item(CTImageFrameTypeSequence=[frame_type])]
    data.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 2 * int(number)])])
        for number in slice_numbers
    ]
    return data


def save(data, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return Path(path)


def write_dicom(path, pixels=None, syntax=None, **attributes):
    data = dataset(pixels, **attributes)
    if syntax:
        plugin = "pydicom" if syntax == uid.RLELossless else ""  # GDCM aborts on an odd length
        data.compress(syntax, encoding_plugin=plugin, generate_instance_uid=False)
    return save(data, path)


def write_series(folder, slices=4, side=48, seed=0, **attributes):
    """Files whose names are not in the order of their positions, which the result is."""
    series = uid.generate_uid(entropy_srcs=[str(folder), str(seed)])
    numbers = np.random.default_rng(seed).permutation(slices)
    return [
        write_dicom(
            Path(folder, f"IM{seed}{number:04}"),
            pixels,
            **{"SeriesInstanceUID": series, "ImagePositionPatient": [0, 0, 2 * z], **attributes},
        )
        for z, (number, pixels) in enumerate(
            zip(numbers, ct_pixels(slices, side, seed).reshape(-1, side, side), strict=True)
        )
    ]


def write_structure_set(path, image):
    """An object without pixels that points to `image`, from within nested sequences."""
    data, target = dataset(), pydicom.dcmread(image)
    del data[0x00280000:0x7FE10000]
    data.SOPClassUID, data.Modality = uid.RTStructureSetStorage, "RTSTRUCT"
    data.SOPInstanceUID = uid.generate_uid(entropy_srcs=[str(path)])
    reference, contour = pydicom.Dataset(), pydicom.Dataset()
    reference.ReferencedSOPClassUID = target.SOPClassUID
    reference.ReferencedSOPInstanceUID = target.SOPInstanceUID
    contour.ContourImageSequence = [reference]
    data.ROIContourSequence = [contour]
    return save(data, path)


def write_png(path, channels=1, dtype="u1", side=64, **options):
    pixels = scan((1, channels, side, side), noise=20)[0].transpose(1, 2, 0).squeeze()
    Image.fromarray((pixels // 6 if dtype == "u1" else pixels + 30000).astype(dtype)).save(
        path, "PNG", **options
    )
    return Path(path)


def write_model(path, name="custom"):
    """A model that works like the built-in one, under another hash."""
    model = default_model("transform")
    custom = Model.build(model.kind, model.arrays, {**model.facts, "name": name})
    Path(path).write_bytes(custom.data)
    return custom
