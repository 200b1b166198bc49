"""Image files to arrays and back: DICOM, PNG, NIfTI and NumPy. `identify` is the way in."""
