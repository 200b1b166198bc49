"""Measures what tsvq does to images: errors, savings, peers, trust in a model, and pictures."""
