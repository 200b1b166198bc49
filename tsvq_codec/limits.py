"""The most that a file may hold or claim. All lie above real use; docs/format.md lists them."""

MAX_SIDE = 1 << 24  # rows or columns
MAX_CHANNELS = 4
MAX_GROUP_SLICES = 16
MAX_GROUP_SAMPLES = 1 << 28  # so also in one frame: 16,384 x 16,384 grey pixels
MAX_MODEL_BYTES = 1 << 26
MAX_TREE_LEAVES = 1 << 15
MAX_TREE_DEPTH = 48
