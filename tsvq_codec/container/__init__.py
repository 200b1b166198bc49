"""The bytes of a .tsvq file: records, pieces and the index. It knows no paths and no DICOM."""
