"""A compressor for medical images, built on tree-structured vector quantizers."""

import sys

from tsvq_codec.kernels import KernelFinder

__version__ = "1.0.0"

sys.meta_path.insert(0, KernelFinder)
