"""Sequential Huffman JPEG, coded by its DCT coefficients; see docs/format/lossy-jpeg.md."""
