"""A real server on loopback, for a test."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

JSON = {"content-type": "application/json"}


class Server(NamedTuple):
    client: httpx.Client
    process: subprocess.Popen

    def socket(self, sent=b""):
        own = socket.create_connection(("127.0.0.1", self.client.base_url.port), timeout=120)
        own.sendall(sent)
        return own

    def count(self, series):
        found = re.search(rf"{re.escape(series)} (\d+)", self.client.get("/metrics").text)
        return int(found[1]) if found else 0


@contextmanager
def serving(path, *options, token="", write_token=""):
    """It must also stop cleanly."""
    command = [sys.executable, "-m", "cfgraph", "serve", path, "--port", "0", *options]
    environment = os.environ | {"CFGRAPH_TOKEN": token, "CFGRAPH_WRITE_TOKEN": write_token}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        with log.open("w") as file:
            process = subprocess.Popen(command, stderr=file, env=environment)
        try:
            until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            address = re.search(r"http://\S+", log.read_text())[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                until(lambda: client.get("/health").status_code == 200)
                yield Server(client, process)
            if process.poll() != -9:  # unless the test has killed it
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0
            assert "Traceback" not in log.read_text(), log.read_text()
        finally:
            process.terminate()
            process.wait(60)


def until(condition):
    for _ in range(6000):
        try:
            if condition():
                return
        except httpx.ConnectError:
            pass
        time.sleep(0.05)
    pytest.fail("the server never got there")


def posted(path, body, length=None):
    """A request as bytes."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {length or len(content)}\r\n\r\n".encode() + content


def records(frame):
    rows = json.loads(frame.to_json(orient="records", double_precision=15))
    return [pytest.approx(row) for row in rows]
