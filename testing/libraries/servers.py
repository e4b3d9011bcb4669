"""Servers of the tests' own, on loopback."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(server: str, *flags: str) -> Iterator[tuple[int, subprocess.Popen[str]]]:
    """Gives the port and the process. `server` is dbkv or valkey."""
    port = free_port()
    command = {
        "dbkv": [os.environ["DBKV"], "serve", "data", "--listen", str(port)],
        "valkey": ["valkey-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
    }[server]
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as home, subprocess.Popen([*command, *flags], cwd=home, **output) as process:
        try:
            while not answers(port):
                if process.poll() is not None:
                    raise RuntimeError(process.stderr.read())
                time.sleep(0.02)
            yield port, process
        finally:
            process.kill()


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
