"""Requests a second over 16 connections, beside the same server's /health."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import Tables
from benchmarks.shop import retail
from cfgraph import Recommender

_CONNECTIONS, _SECONDS = 16, 1.5


def _request(path: str, body: object = None) -> bytes:
    text = "" if body is None else json.dumps(body)
    head = f"{'POST' if text else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n"
    return f"{head}\r\n{text}".encode()


async def _load(port: int, requests: list[bytes]) -> tuple[float, float, float]:
    """Requests a second, and the median and the 99th percentile of their times."""
    times: list[float] = []
    end = time.perf_counter() + _SECONDS

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(requests[len(times) % len(requests)])
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            times.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(_CONNECTIONS)))
    return len(times) / _SECONDS, *np.quantile(times, [0.5, 0.99])


def measure(model: Path, baskets: list[list[str]]) -> list[list[str]]:
    loads = {
        "`GET /health`": [_request("/health")],
        "`POST /v1/recommend`, a basket": [
            _request("/v1/recommend", {"history": b}) for b in baskets
        ],
    }
    command = [sys.executable, "-m", "cfgraph", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            port = int(re.findall(r":(\d+) ", server.stderr.readline())[0])
            time.sleep(1)
            rounds = [[asyncio.run(_load(port, each)) for each in loads.values()] for _ in range(6)]
        finally:
            server.terminate()
    found = np.median(rounds[1:], axis=0)
    rows = (
        [
            name,
            f"{rate:,.0f}",
            f"{rate / found[0, 0]:.2f}",
            f"{1000 * median:.1f} ms",
            f"{1000 * tail:.1f} ms",
        ]
        for name, (rate, median, tail) in zip(loads, found, strict=True)
    )
    return [["", "Requests a second", "Share", "Median", "99th percentile"], *rows]


def run() -> Tables:
    rows = retail()[0]
    baskets = (
        rows.groupby("InvoiceNo")["StockCode"]
        .agg(lambda own: list(own)[:5])
        .sample(500, random_state=0)
    )
    with tempfile.TemporaryDirectory() as folder:
        Recommender().fit(rows).save(path := Path(folder) / "model.cfg")
        yield "server", measure(path, baskets.tolist())
