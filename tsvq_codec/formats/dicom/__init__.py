"""DICOM files: parsing, labelling, and which pixels must stay exact."""
