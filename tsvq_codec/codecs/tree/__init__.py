"""The textbook codec: one tree over blocks of pixels, or over their prediction residuals."""
