"""The real servers and tools that some tests need."""

import os
import shutil
import socket

import pytest


def program(name, package):
    """Its path. Without it a test is skipped, except in CI, where that would hide a broken install."""
    if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin"):
        return path
    advice = f"{name} is not installed; on Debian, run: apt-get install {package}"
    return pytest.fail(advice) if os.environ.get("CI") else pytest.skip(advice)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
