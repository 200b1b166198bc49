"""The process behind `plugins`: a request a line comes in, and frames of samples go out."""

import faulthandler
import json
import math
import os
import re
import resource
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options
from pydicom.uid import UID, RLELossless

_SECONDS_A_FRAME = 600  # a decoder that takes longer has hung
_SECOND_CODESTREAM = re.compile(rb"\xff\xd9\0?\xff(\xd8\xff|\x4f\xff\x51)")


def _arrays(request: dict[str, Any], file: BinaryIO) -> Iterator[NDArray[Any]]:
    syntax, as_rgb = UID(request["syntax"]), request["as_rgb"]
    count, (first, end) = request["shape"][0], request["frames"]
    dataset = pydicom.dcmread(file, force=True, stop_before_pixels=syntax.is_encapsulated)
    dataset.file_meta.TransferSyntaxUID = syntax
    decoder = get_decoder(syntax)
    if not syntax.is_encapsulated:
        for index in range(first, end):
            yield decoder.as_array(dataset, index=index, as_rgb=as_rgb)[0]
        return
    options = as_pixel_options(dataset, as_rgb=as_rgb, number_of_frames=1)
    offsets = options.pop("extended_offsets", None)
    file.seek(request["start"])
    streams = generate_frames(file, number_of_frames=count, extended_offsets=offsets)
    for stream in islice(streams, first, end):
        if syntax != RLELossless and _SECOND_CODESTREAM.search(stream):
            raise ValueError("there are more frames than the header says")
        yield decoder.as_array(encapsulate([stream]), **options)[0]
    if end == count and next(streams, None):
        raise ValueError("there are more frames than the header says")


def _frames(request: dict[str, Any]) -> Iterator[bytes]:
    missing = len(range(*request["frames"]))
    with Path(request["path"]).open("rb") as file:
        for frame in _arrays(request, file):
            samples = frame.astype(request["dtype"])
            if frame.size != math.prod(request["shape"][1:]) or not np.array_equal(frame, samples):
                raise ValueError("a frame does not match the header")
            missing -= 1
            yield samples.tobytes()
    if missing:
        raise ValueError("there are fewer frames than the header says")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold patient data
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # decoders print
    for line in sys.stdin:
        try:
            faulthandler.dump_traceback_later(_SECONDS_A_FRAME, exit=True)
            for frame in _frames(json.loads(line)):
                replies.writelines([b"frame\n", frame])
                faulthandler.dump_traceback_later(_SECONDS_A_FRAME, exit=True)
            replies.write(b"done\n")
        except Exception as error:
            replies.write(json.dumps(" ".join(str(error).split())[:200]).encode() + b"\n")
        faulthandler.cancel_dump_traceback_later()
        replies.flush()


if __name__ == "__main__":
    main()
