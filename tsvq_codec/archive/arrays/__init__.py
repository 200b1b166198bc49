"""The array API: pixels to the bytes of a .tsvq file and back, with no image files."""
