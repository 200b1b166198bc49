"""Tree-structured vector quantization of any vectors: grow a tree, prune it, and code with it.

These are the grower, the pruner and the search that the codecs use. See docs/trees.md.
"""

from tsvq_codec.trees.blocking import blocks, unblock
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.pruning import prune
from tsvq_codec.trees.tree import Tree

__all__ = ["Tree", "blocks", "grow", "prune", "unblock"]
