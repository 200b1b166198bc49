"""Golden cases for gzipped files, wide samples, and frames that are coded out of their order."""

import gzip

import nibabel
import numpy as np

from tests.dicom_files import ct_pixels, enhanced_dataset, save, time_series


def files(scratch):
    volume = ct_pixels(3, 24)
    content = nibabel.Nifti1Image(volume.T, np.eye(4)).to_bytes()
    (scratch / "a.nii.gz").write_bytes(gzip.compress(content, mtime=0))
    yield "nifti-gzipped", scratch / "a.nii.gz", {}
    np.save(scratch / "floats.npy", volume.astype(">f4") - 100_000)
    yield "npy-wide-floats", scratch / "floats.npy", {}
    np.save(scratch / "integers.npy", volume.astype("i8") + 2**40)
    yield "npy-wide-integers-bounded", scratch / "integers.npy", {"max_error": 2}
    frames = time_series(6, 3, side=24).reshape(18, 24, 24)
    path = save(enhanced_dataset(frames, [0, 1, 2] * 6), scratch / "interleaved.dcm")
    yield "dicom-interleaved", path, {}
    yield "dicom-interleaved-lossy", path, {"ratio": 8}
