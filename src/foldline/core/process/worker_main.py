"""This module defines the entry point of a subprocess worker.

Each line of stdin names a method; arguments and results are NumPy files.
This script and the worker classes run on another Python version, where Foldline cannot be imported.
"""

import os
import runpy
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np


def serve_requests(worker_file: str, worker_class_name: str, directory: str) -> None:
    """Instantiate the class `worker_class_name` from `worker_file`, and call its methods until stdin ends.

    `directory` holds the request and response files. An empty line requests a normal exit.
    """
    # Native libraries print to stdout, so acknowledgements use a duplicate of it, and stdout is redirected to stderr.
    acknowledgement_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker_class = runpy.run_path(worker_file)[worker_class_name]
    worker = worker_class(Path(directory))
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            method_name = line.strip()
            if not method_name:
                _exit_immediately()
            with np.load(Path(directory, "request.npz")) as request:
                response = getattr(worker, method_name)(request)
            if response is not None:
                np.save(Path(directory, "response.npy"), response)
            print("done", file=acknowledgement_pipe, flush=True)
    # The parent exited without sending an empty line, so it may have been killed before it removed the directory.
    shutil.rmtree(directory, ignore_errors=True)
    _exit_immediately()


def _exit_immediately() -> None:
    # Blender can crash during interpreter shutdown.
    os._exit(0)


if __name__ == "__main__":
    serve_requests(*sys.argv[1:])
