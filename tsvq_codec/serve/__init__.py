"""`tsvq serve`: a read-only DICOMweb server (PS3.18) over the catalog and `tsvq_codec.open`."""
