"""The process behind `plugins`: a codestream comes in, and its samples go out.

It runs as a script, and imports nothing of this package, so that it starts quickly. A request is
a line of JSON and then the codestream; a reply is a line of JSON and then any samples.
"""

import faulthandler
import json
import os
import resource
import sys

import imagecodecs

_SECONDS_A_FRAME = 600  # a decoder that takes longer has hung


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold patient data
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # decoders print
    for line in requests:
        function, options, length = json.loads(line)
        stream, samples = requests.read(length), b""
        faulthandler.dump_traceback_later(_SECONDS_A_FRAME, exit=True)
        try:
            frame = getattr(imagecodecs, function)(stream, **options)
            samples = frame.tobytes()
            reply = {"dtype": frame.dtype.str, "length": len(samples)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split())[:200]}
        faulthandler.cancel_dump_traceback_later()
        replies.writelines([json.dumps(reply).encode(), b"\n", samples])
        replies.flush()


if __name__ == "__main__":
    main()
