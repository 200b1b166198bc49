"""The process behind `plugins`: a codestream comes in, and its samples go out.

It runs as a script, and imports nothing of this package, so that it starts quickly. A request is
a line of JSON and then the codestream; a reply is a line of JSON and then any samples.
"""

import faulthandler
import json
import os
import resource
import sys
from contextlib import suppress

import imagecodecs

# What a frame may cost, at least and for each sample. Real frames need a small part of it, but a
# hostile codestream can make a decoder hang, or set up millions of tiles and precincts.
_SECONDS, _SECONDS_A_SAMPLE = 120, 4e-6
_BYTES, _BYTES_A_SAMPLE = 1 << 29, 64


def _limit(samples: int, stream_bytes: int) -> None:
    faulthandler.dump_traceback_later(_SECONDS + _SECONDS_A_SAMPLE * samples, exit=True)
    memory = _BYTES + _BYTES_A_SAMPLE * samples + 2 * stream_bytes
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # a lower limit was set from outside
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard_limit))


def _reply(function: str, options: dict[str, object], stream: bytes) -> list[bytes]:
    try:
        frame = getattr(imagecodecs, function)(stream, **options)
        reply, samples = {"dtype": frame.dtype.str, "length": frame.nbytes}, frame.tobytes()
    except Exception as error:
        reply, samples = {"error": " ".join(str(error).split())[:200] or type(error).__name__}, b""
    faulthandler.cancel_dump_traceback_later()
    return [json.dumps(reply).encode(), b"\n", samples]


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold patient data
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # decoders print
    for line in requests:
        function, options, stream_bytes, samples = json.loads(line)
        _limit(samples, stream_bytes)
        replies.writelines(_reply(function, options, requests.read(stream_bytes)))
        replies.flush()


if __name__ == "__main__":
    main()
