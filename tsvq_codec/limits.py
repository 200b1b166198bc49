"""The most that a file may hold or claim. All lie above real use; docs/format.md lists them."""

MAX_SIDE = 1 << 24  # rows or columns
MAX_CHANNELS = 4
MAX_GROUP_SLICES = 16
MAX_JPEG_GROUP_FRAMES = 256
MAX_GROUP_SAMPLES = 1 << 28  # so also in one frame: 16,384 x 16,384 grey pixels
MAX_MODEL_BYTES = 1 << 26
MAX_DICTIONARY_BYTES = 1 << 20
MAX_TREE_LEAVES = 1 << 15
MAX_TREE_DEPTH = 48
MAX_FRAMES = 1 << 20  # in one DICOM file or array
MAX_FILES = 1 << 20  # files and folders in one archive
MAX_NAME_BYTES = 4096
MAX_PIECES = 256  # in one record
MAX_NAMES = 256  # identical files that share one copy
MAX_WAITING_BYTES = 1 << 30  # of a file's pieces that are decoded before their turn
MAX_HEADER_BYTES = 1 << 26  # what one image file holds besides its pixels
MAX_INFLATED_BYTES = 1 << 35  # what a gzipped image may hold to be coded, and not just stored
MAX_PACKED_BYTES = 1 << 27  # what one packed field of an archive unpacks to
MAX_RECORD_BYTES = 3 << 29
MAX_BLOCK_SIDE = 8  # of a pixels or residuals model
MAX_FRAGMENTS = 1 << 20  # of one rebuilt frame
MAX_PATCH_COPIES = 1 << 20  # in one frame's recipe
MAX_RLE_EXCEPTIONS = 1 << 20  # likewise
MAX_CODE_BLOCKS = 1 << 20  # in one channel of a rebuilt JPEG 2000 frame
