"""Subprocesses that run Python code, alone or as the two ranks of a job on the loopback interface."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

TIMEOUT_SECONDS = 120
# Runs the command line. At shutdown, prints whether a process group exists and, on Linux, the names of the threads.
COMMAND_LINE_CODE = """
import atexit, pathlib, runpy, sys
atexit.register(lambda: print(*(path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm"))))
atexit.register(lambda: print("group exists:", sys.modules["torch"].distributed.is_initialized()))
runpy.run_module("reid")
"""


@contextmanager
def start_process(arguments, code=COMMAND_LINE_CODE, **environment):
    """Yield a process that runs `code` with `arguments`, and kill it on leaving the block."""
    command = [sys.executable, "-W", "error:`broadcast_buffers`", "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_two_ranks(arguments, code=COMMAND_LINE_CODE):
    """Yield the processes of ranks 0 and 1, which have the environment variables that torchrun sets."""
    environment = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port()), "WORLD_SIZE": "2"}
    with ExitStack() as stack:
        yield [
            stack.enter_context(start_process(arguments, code, RANK=rank, OMP_NUM_THREADS="1", **environment))
            for rank in "01"
        ]


def run_two_ranks(arguments, code=COMMAND_LINE_CODE):
    """Return the exit codes and the standard outputs of ranks 0 and 1."""
    with start_two_ranks(arguments, code) as processes:
        outputs = [process.communicate(timeout=TIMEOUT_SECONDS)[0] for process in processes]
        return [process.returncode for process in processes], outputs


def wait_for_file(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.01)
