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


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold patient data
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # decoders print
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    for line in requests:
        function, options, length, count = json.loads(line)
        stream, samples = requests.read(length), b""
        faulthandler.dump_traceback_later(_SECONDS + _SECONDS_A_SAMPLE * count, exit=True)
        with suppress(ValueError):  # a lower limit was set from outside
            memory = _BYTES + _BYTES_A_SAMPLE * count + 2 * length
            resource.setrlimit(resource.RLIMIT_DATA, (memory, hard_limit))
        try:
            frame = getattr(imagecodecs, function)(stream, **options)
            samples = frame.tobytes()
            reply = {"dtype": frame.dtype.str, "length": len(samples)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split())[:200] or type(error).__name__}
        faulthandler.cancel_dump_traceback_later()
        replies.writelines([json.dumps(reply).encode(), b"\n", samples])
        replies.flush()


if __name__ == "__main__":
    main()
