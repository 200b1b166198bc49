"""DICOM, PNG and series: files to arrays and back."""
