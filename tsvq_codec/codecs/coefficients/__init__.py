"""Codes the quantized DCT coefficients of JPEG exactly; see docs/format/coefficients.md."""
