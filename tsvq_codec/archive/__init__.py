"""The .tsvq container, safe writing, and batches."""
