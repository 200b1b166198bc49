"""The old name of `zip_tar`."""

import sys

from tsvq_codec.storage import zip_tar
from tsvq_codec.storage.zip_tar import BUNDLE_SUFFIX as BUNDLE_SUFFIX
from tsvq_codec.storage.zip_tar import is_bundle as is_bundle
from tsvq_codec.storage.zip_tar import unpacked as unpacked

sys.modules[__name__] = zip_tar
