"""The process that compiles a large model, where Python's share of the work cannot hold up an event loop."""

import os
import sys
from dataclasses import replace

from aio_armnn import cache
from aio_armnn.errors import Error
from aio_armnn.network import Network
from aio_armnn.runtime.compiler import compile_model


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a plug-in prints stays out of the answer
        request, model = cache.load(sys.stdin.buffer)
        model = model if isinstance(model, Network) else model.tobytes()
        try:
            cache.dump(compile_model(replace(request, model=model)), answer)
        except Error as error:
            cache.dump(error, answer)


if __name__ == "__main__":
    main()
